package onnx

import (
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
)

// lastReaders returns the node that reads each value last, itself or in a subgraph. An output of the graph has none.
func lastReaders(graph *format.Graph) map[string]*format.Node {
	last := map[string]*format.Node{}
	var note func(g *format.Graph, reader *format.Node)
	note = func(g *format.Graph, reader *format.Node) {
		for _, n := range g.Nodes {
			if g == graph {
				reader = n
			}
			for _, name := range n.Inputs {
				last[name] = reader
			}
			for _, a := range n.Attributes {
				if a.Graph != nil {
					note(a.Graph, reader)
				}
			}
		}
		if g == graph {
			reader = nil
		}
		for _, out := range g.Outputs {
			last[out.Name] = reader
		}
	}
	note(graph, nil)
	return last
}

// forgetFolded drops the large constants that a node has folded into others, if no later node reads them.
// Otherwise weights would stay in memory beside their transposed or scaled copies.
func (s *scope) forgetFolded(n *format.Node, lastReader func() map[string]*format.Node) {
	const large = 4096
	constantSize := func(name string) int {
		if v := s.values[name]; v != nil && v.Wire != nil && v.Value != nil {
			return v.Value.Len()
		}
		return 0
	}
	if len(n.Outputs) == 0 || constantSize(n.Outputs[0]) == 0 {
		return
	}
	for _, name := range n.Inputs {
		if constantSize(name) >= large && lastReader()[name] == n {
			delete(s.values, name)
		}
	}
}
