package pulse

import (
	"fmt"
	"strings"
)

// String names the node and its op, for messages.
func (n *Node) String() string {
	if n == nil {
		return "no node"
	}
	return fmt.Sprintf("node %q (%s)", n.Name, n.Op.Name())
}

// String prints the graph, one line per source, node and output. Equal graphs print alike.
func (g *Graph) String() string {
	var text strings.Builder
	names := map[*Wire]string{}
	nameOf := func(w *Wire) string {
		if w.Value != nil {
			return w.Value.String()
		}
		if names[w] == "" {
			return "open"
		}
		return names[w]
	}
	for _, source := range g.sources {
		names[source] = source.Name
		fmt.Fprintf(&text, "input %s: %v\n", source.Name, source.Fact)
	}
	nodes := g.Nodes()
	for i, n := range nodes {
		for j, out := range n.Outputs {
			names[out] = fmt.Sprintf("%%%d", i)
			if j > 0 {
				names[out] += fmt.Sprintf(".%d", j)
			}
		}
	}
	for _, n := range nodes {
		op := n.Op.Name()
		if detailed, ok := n.Op.(fmt.Stringer); ok {
			op = detailed.String()
		}
		var inputs, facts []string
		for _, in := range n.Inputs {
			inputs = append(inputs, nameOf(in))
		}
		for _, out := range n.Outputs {
			facts = append(facts, out.String())
		}
		fmt.Fprintf(&text, "%s = %s(%s): %s  # %s\n", names[n.Outputs[0]], op, strings.Join(inputs, ", "), strings.Join(facts, "; "), n.Name)
	}
	for _, out := range g.outputs {
		fmt.Fprintf(&text, "output %s = %s\n", out.Name, nameOf(out.Wire))
	}
	return text.String()
}
