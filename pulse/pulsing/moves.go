package pulsing

import "github.com/pulsed/pulsed/pulse"

// MovesRows reports whether an op is a primitive that passes rows on with their values unchanged.
func MovesRows(op pulse.Op) bool {
	switch op.(type) {
	case taps, retime, unpack, carry, release:
		return true
	}
	return false
}
