// Package passes holds the rewrites of a graph that know the tensor operators. ops.Passes puts them in order.
//
// Each pass has a file of its name. Those in padding_masks.go, indexing.go, assignment.go and attention.go
// (with band*.go) look at positional wires, which depend only on positions and on the signal's length, as
// masks and indices do. Exporters spell those in countless ways, so a pass evaluates the wire (probe.go)
// and fits a pattern to its values (fitting.go). A tracer (trace*.go) derives how far it must evaluate
// for that fit to hold at every length.
//
// It is an inner package: its names may change in any release.
package passes

import "github.com/pulsed/pulsed/pulse/sym"

var zero, one = sym.Const(0), sym.Const(1)
