// Package ops compiles a graph into a streaming model, and offers the operators whose names stay the
// same in every release.
//
// The packages below it hold all the operators, by kind: tensor, dsp, decision and submodel. Their
// ops go into the same graphs, but their names may change.
package ops
