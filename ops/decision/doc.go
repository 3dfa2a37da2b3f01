// Package decision holds the operators that turn scores into events: segments, triggers, classes,
// tokens and phrases.
//
// It is an inner package: its names may change in any release.
package decision

import "github.com/pulsed/pulsed/pulse/sym"

var zero, one = sym.Const(0), sym.Const(1)
