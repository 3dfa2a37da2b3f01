package ops

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/passes"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Passes returns the passes from a typed graph to a pulsed one, for pulse.RunPasses.
//
// Those before "pulse" only recover structure. State is defined on what "pulse" makes, so later
// passes may drop a queue but never change or add one, and snapshots outlive changes to them.
func Passes() []pulse.Pass {
	return []pulse.Pass{
		{Name: "overlap", Run: passes.RecoverOverlap},
		{Name: "masks", Run: passes.FoldPaddingMasks},
		{Name: "indexing", Run: passes.RecoverIndexing},
		{Name: "assignment", Run: passes.RecoverAssignments},
		{Name: "attention", Run: passes.BandAttention},
		{Name: "pulse", Run: pulsing.Rewrite},
		{Name: "share", Run: passes.ShareEqualNodes},
		{Name: "idioms", Run: passes.FuseIdioms},
	}
}

// Compile makes a streaming model of a typed graph, which it leaves unchanged. If the graph cannot
// stream, the error names the node and the reason.
//
// A graph that the caller does not use afterwards is freed as the model's weights are packed.
func Compile(g *pulse.Graph) (*pulse.Model, error) { return CompileReleasing(g, func(*pulse.Graph) {}) }

// CompileReleasing is Compile for a caller that keeps the graph. It calls release, with the pulsed graph,
// once it has no more need of either graph's constants. See pulse.Unloader.
func CompileReleasing(g *pulse.Graph, release func(pulsed *pulse.Graph)) (*pulse.Model, error) {
	if err := kernels.Err(); err != nil {
		return nil, err
	}
	var demands []pulse.Demand
	pulsed, err := pulse.RunPasses(g, Passes(), func(_ string, stage *pulse.Graph) {
		if stage.Demands() != nil {
			demands = stage.Demands()
		}
	})
	if err != nil {
		return nil, err
	}
	model, err := pulsing.Lower(pulsed, hashOf(g), hadHash(g), demands, func() { release(pulsed) })
	return model, fault.Wrap(err, fault.Internal, "planning")
}
