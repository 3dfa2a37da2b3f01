// Package ops holds Pulsed's operators, and compiles a graph of them into a streaming model.
//
// Operators follow the ONNX specification: they have its layouts, its broadcasting and its order of
// inputs, and a negative axis counts from the last. What ONNX passes as a constant input, such as a
// shape or an axis, is an argument of the constructor here.
package ops
