package memory

import "unsafe"

const (
	cacheLine = 64
	hugePage  = 2 << 20
	// A slab of leastHuge bytes or more is worth the rest of a huge page.
	leastHuge = hugePage / 4
)

// Slab hands out pieces of one allocation, each on the cache line after the last.
type Slab struct{ rest []byte }

// SizeInSlab returns how much of a slab so many bytes take.
func SizeInSlab(bytes int) int { return (bytes + cacheLine - 1) / cacheLine * cacheLine }

// NewSlab makes a slab of at least so many bytes. A large one lies on huge pages, where the system has them.
func NewSlab(bytes int) *Slab {
	if !hasHugePages || bytes < leastHuge {
		_, lines, _ := alignedTo(cacheLine, SizeInSlab(bytes))
		return &Slab{lines}
	}
	before, pages, after := alignedTo(hugePage, (bytes+hugePage-1)/hugePage*hugePage)
	giveBack(before)
	giveBack(after)
	askForHugePages(pages)
	return &Slab{pages}
}

// alignedTo also returns the room that aligning leaves on each side.
func alignedTo(unit, bytes int) (before, aligned, after []byte) {
	data := make([]byte, bytes+unit)
	start := int(-uintptr(unsafe.Pointer(&data[0])) % uintptr(unit))
	return data[:start], data[start:][:bytes], data[start+bytes:]
}

// Take returns the next n numbers of s, which are zero.
func Take[T Number](s *Slab, n int) []T {
	bytes := n * int(unsafe.Sizeof(T(0)))
	taken := s.rest[:bytes]
	s.rest = s.rest[SizeInSlab(bytes):]
	return As[T](taken)
}

// Move returns a copy of values in s, or nil if there are none.
func Move[T Number](s *Slab, values []T) []T {
	moved := Take[T](s, len(values))
	copy(moved, values)
	return moved
}
