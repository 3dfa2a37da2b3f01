package memory_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/memory"
)

func TestASlabsPiecesFollowEachOtherOnCacheLines(t *testing.T) {
	for _, floats := range []int{17, 1 << 19} {
		slab := memory.NewSlab(memory.SizeInSlab(3) + memory.SizeInSlab(4*floats))
		first, none, second := memory.Move(slab, []byte{1, 2, 3}), memory.Move[int32](slab, nil), memory.Take[float32](slab, floats)
		require.Equal(t, []byte{1, 2, 3}, first)
		require.Nil(t, none)
		require.Equal(t, make([]float32, floats), second)
		start := uintptr(unsafe.Pointer(&first[0]))
		require.Zero(t, start%64)
		require.Equal(t, start+64, uintptr(unsafe.Pointer(&second[0])))
	}
}
