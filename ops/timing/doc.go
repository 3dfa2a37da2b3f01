// Package timing finds where in a graph's input each row of a wire lies, which gives outputs and events their times.
//
// It is an inner package: its names may change in any release.
package timing

import "github.com/pulsed/pulsed/pulse/sym"

var zero = sym.Const(0)
