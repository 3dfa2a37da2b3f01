// Package timing finds where in a graph's input each row of a wire lies, which gives outputs and events their times.
//
// A wire's length gives its rate, but not where its first row lies. So the package walks the typed graph
// from the input, and derives each wire's placement from that of its node's first signal: placer.go
// chooses the rule for an op, placement.go has the rules for windows, padding and changes of rate,
// frames.go those for cutting frames and joining them again, and submodels.go those for Scan and Slide.
//
// It is an inner package: its names may change in any release.
package timing

import "github.com/pulsed/pulsed/pulse/sym"

var zero = sym.Const(0)
