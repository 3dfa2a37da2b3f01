// Package pulse holds graphs, and the models and streams that run them.
//
// A [Graph] describes a model on whole sequences. Package ops supplies its operators and compiles it
// into a [Model]. A [Stream] of that model takes its input in pieces of any size, and gives exactly
// the whole-sequence output, each step as soon as the input determines it. A [Batch] runs many
// streams through each pass over the weights.
package pulse
