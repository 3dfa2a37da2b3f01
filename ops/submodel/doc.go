// Package submodel runs a model of fixed shapes as one operator of a larger graph: Scan runs a step
// model with carried state, and Slide runs a window model over a signal.
//
// It is an inner package: its names may change in any release.
package submodel

import "github.com/pulsed/pulsed/pulse/sym"

var zero = sym.Const(0)
