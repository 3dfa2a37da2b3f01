// Package tensor holds the tensor operators, a file for each family: its facts, its plain evaluation,
// its rule for time and its lowering to kernels.
//
// Operators follow the ONNX specification: they have its layouts, its broadcasting and its order of
// inputs, and a negative axis counts from the last. What ONNX passes as a constant input, such as a
// shape or an axis, is an argument of the constructor here. Where a pass must recognise an operator,
// its type is exported too: Slice returns a SliceOp.
//
// It is an inner package: its names may change in any release.
package tensor

import "github.com/pulsed/pulsed/pulse/sym"

var zero, one = sym.Const(0), sym.Const(1)
