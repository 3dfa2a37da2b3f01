package ops

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Passes returns the passes from a typed graph to a pulsed one, for pulse.RunPasses.
//
// Those before "pulse" only recover structure. State is defined on what "pulse" makes, so later
// passes may drop a queue but never change or add one, and snapshots outlive changes to them.
func Passes() []pulse.Pass {
	return []pulse.Pass{
		{Name: "masks", Run: probing(foldPaddingMask)},
		{Name: "indexing", Run: probing(recoverIndexing)},
		{Name: "assignment", Run: probing(recoverAssignment)},
		{Name: "attention", Run: probing(bandAttention)},
		{Name: "pulse", Run: pulsing.Rewrite},
		{Name: "share", Run: shareEqualNodes},
		{Name: "idioms", Run: rewriting(fuseIdioms)},
	}
}

func rewriting(rule func(g *pulse.Graph, n *pulse.Node) *pulse.Wire) func(*pulse.Graph) (*pulse.Graph, error) {
	return func(g *pulse.Graph) (*pulse.Graph, error) {
		g.Rewrite(func(n *pulse.Node) []pulse.Patch {
			if better := rule(g, n); better != nil {
				return []pulse.Patch{{Old: n.Outputs[0], New: better}}
			}
			return nil
		})
		return g, g.Err()
	}
}

// Compile makes a streaming model of a typed graph, which it leaves unchanged. If the graph cannot
// stream, the error names the node and the reason.
func Compile(g *pulse.Graph) (*pulse.Model, error) {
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
	model, err := pulsing.Lower(pulsed, hashOf(g), hadHash(g), demands)
	return model, fault.Wrap(err, fault.Internal, "planning")
}

func hashOf(g *pulse.Graph) [32]byte {
	if g.Identity != "" {
		return sha256.Sum256([]byte(g.Identity))
	}
	hash := sha256.New()
	hash.Write([]byte(g.String()))
	for _, n := range g.Nodes() {
		describe(hash, n.Op)
		for _, in := range n.Inputs {
			if in.Value != nil {
				_ = binary.Write(hash, binary.LittleEndian, in.Value.Floats)
				_ = binary.Write(hash, binary.LittleEndian, in.Value.Ints)
				hash.Write(in.Value.Bytes)
			}
		}
	}
	return [32]byte(hash.Sum(nil))
}
