//go:build !unix

package kernels

import (
	"slices"
	"testing"
)

// guarded returns floats between two fences, which release checks.
func guarded(t *testing.T, n int, _ bool) (data []float32, release func()) {
	fence := slices.Repeat([]float32{untouched}, 64)
	memory := slices.Concat(fence, make([]float32, n), fence)
	return memory[len(fence):][:n:n], func() {
		expectSameBits(t, "fence before", memory, fence)
		expectSameBits(t, "fence after", memory[len(fence)+n:], fence)
	}
}
