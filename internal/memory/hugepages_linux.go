package memory

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const hasHugePages = true

// askForHugePages collapses the pages once. MADV_HUGEPAGE would stay in force when Go uses the addresses for something else.
func askForHugePages(pages []byte) {
	for i := 0; i < len(pages); i += hugePage {
		pages[i] = 0 // Linux collapses only what is in use.
	}
	_ = unix.Madvise(pages, unix.MADV_COLLAPSE) // Small pages serve too, only more slowly.
}

// giveBack lets the system have the whole pages of room that will not be used. Linux would refuse a start
// within a page, and round a length up.
func giveBack(room []byte) {
	page := unix.Getpagesize()
	start := int(-uintptr(unsafe.Pointer(unsafe.SliceData(room))) % uintptr(page))
	room = room[min(start, len(room)):]
	_ = unix.Madvise(room[:len(room)/page*page], unix.MADV_DONTNEED)
}
