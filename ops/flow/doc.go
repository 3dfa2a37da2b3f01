// Package flow turns loops and branches into plain graphs, for any importer. A loop with a fixed count
// is unrolled, and one along time becomes a step model. A branch on the signal computes both sides.
//
// An importer hands over a function that adds one step of a loop to the graph. While the condition folds
// to a constant, the function is called for each step in turn. If it depends on the length T, the function
// is called on placeholders, and the nodes that depend on them become the step model. Then:
//
//   - An integer variable must be a counter, to which each step adds a constant.
//   - The condition must compare counters with functions of T, which gives the number of steps.
//   - A read of a signal must be a fixed run of rows, placed by the counters alone. It becomes frames.
//   - A variable with a time axis must be a buffer, of which each step writes the next rows and reads
//     only those and earlier ones. It becomes an output, and state for the earlier rows.
//   - Any other variable must have a fixed shape, and becomes state.
//
// Integers are followed as exact sums of a function of T, a function of the step, and unknown numbers.
// The same sums prove that a slice at a computed offset has a fixed size. On the side of a branch that
// is not taken, indices are replaced with 0 and custom ops are skipped.
//
// It is an inner package: its names may change in any release.
package flow

import "github.com/pulsed/pulsed/pulse/sym"

var zero, one = sym.Const(0), sym.Const(1)
