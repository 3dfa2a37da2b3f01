//go:build unix

package kernels

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guarded returns floats that touch an unreadable page, so that even a stray read faults.
func guarded(t *testing.T, n int, atEnd bool) (data []float32, release func()) {
	if os.Getenv("PULSE_TEST_NO_GUARD_PAGES") != "" {
		return fenced(t, n, atEnd)
	}
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	page := os.Getpagesize()
	size := page * ceilDiv(4*n, page)
	memory, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	must(err)
	must(unix.Mprotect(memory[page:page+size], unix.PROT_READ|unix.PROT_WRITE))
	start := page
	if atEnd {
		start += size - 4*n
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[start])), n), func() { must(unix.Munmap(memory)) }
}
