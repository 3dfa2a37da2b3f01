// Package flow turns loops and branches into plain graphs, for any importer. A loop with a fixed count
// is unrolled, and one along time becomes a step model. A branch on the signal computes both sides.
//
// It is an inner package: its names may change in any release.
package flow

import "github.com/pulsed/pulsed/pulse/sym"

var zero, one = sym.Const(0), sym.Const(1)
