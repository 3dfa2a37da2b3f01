// Package passes holds the rewrites of a graph that know the tensor operators. ops.Passes puts them in order.
//
// Each pass has a file of its name. Those in padding_masks.go, indexing.go, assignment.go and attention.go
// (with band*.go) look at positional wires, which depend only on positions and on the signal's length, as
// masks and indices do. Exporters spell those in countless ways, so a pass evaluates the wire (probe.go)
// and fits a pattern to its values (fitting.go). A tracer (trace*.go) derives how far it must evaluate
// for that fit to hold at every length.
//
// Attention has a second step, since a key may lie any distance away. A trial bounds each row's weights
// by intervals, and its part near the diagonal widens until the rest is provably hidden. A bias with no
// provable pattern is computed on the band as the stream runs.
//
// A rewrite proposes a Patch, and Graph.Apply is the one place that applies it. A pass that runs before
// pulsing must leave alone whatever streams without it, or stored snapshots would not fit.
//
// It is an inner package: its names may change in any release.
package passes

import "github.com/pulsed/pulsed/pulse/sym"

var zero, one = sym.Const(0), sym.Const(1)
