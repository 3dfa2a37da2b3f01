// Package memory lets one piece of memory be seen as numbers of different types, and keeps the heap small during a load.
package memory

import "unsafe"

// Number is a type for which every pattern of bits is a value.
type Number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

// As returns the memory of values as whole numbers of another type. The caller sees to their alignment.
func As[To, From Number](values []From) []To {
	var to To
	var from From
	n := uintptr(len(values)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	if n == 0 {
		return nil // A pointer to a number that does not fit would reach past the memory.
	}
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), n)
}
