// Package passes holds the rewrites of a graph that know the tensor operators. ops.Passes puts them in order.
//
// It is an inner package: its names may change in any release.
package passes

import "github.com/pulsed/pulsed/pulse/sym"

var zero, one = sym.Const(0), sym.Const(1)
