package passes

import "github.com/pulsed/pulsed/pulse"

// rewrite offers each node to a rule, which returns a wire to take the place of the node's first output, or nil.
func rewrite(g *pulse.Graph, rule func(g *pulse.Graph, n *pulse.Node) *pulse.Wire) (*pulse.Graph, error) {
	g.Rewrite(func(n *pulse.Node) []pulse.Patch {
		if better := rule(g, n); better != nil {
			return []pulse.Patch{{Old: n.Outputs[0], New: better}}
		}
		return nil
	})
	return g, g.Err()
}

// rewriteByPositions is rewrite for a rule that asks which wires are positional.
func rewriteByPositions(g *pulse.Graph, rule func(g *pulse.Graph, n *pulse.Node, known positionals) *pulse.Wire) (*pulse.Graph, error) {
	known := positionals{}
	return rewrite(g, func(g *pulse.Graph, n *pulse.Node) *pulse.Wire { return rule(g, n, known) })
}
