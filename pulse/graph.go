package pulse

import (
	"iter"
	"slices"
)

// Graph is a model as nodes joined by wires. It is not safe for concurrent use.
//
// Building never fails on the spot: the first error is kept for Err, and later calls give wires
// of which nothing is known.
type Graph struct {
	// Identity, if set, stands for the model in snapshots, in place of a hash of the graph.
	// Importers set it from the source file. Any later change to the graph clears it.
	Identity string

	earlierIdentities iter.Seq[string]

	sources []*Wire
	outputs []Terminal
	named   map[string]bool // the outputs' names
	asked   []asked
	demands []Demand
	allowed Dim // negative for the lengths that demands refuse

	last        *Wire
	label       string
	added       int
	foldedBytes int64
	foldedWork  float64
	unloader    *Unloader // set if the graph has given up its weights
	err         error
}

// SetEarlierIdentities names others than g.Identity under which the same model may have taken snapshots.
// They are listed when one with another hash is met, and must be the same each time.
func SetEarlierIdentities(g *Graph, identities iter.Seq[string]) { g.earlierIdentities = identities }

// EarlierIdentities returns what was set, or nil.
func EarlierIdentities(g *Graph) iter.Seq[string] { return g.earlierIdentities }

// Terminal is a named output of a graph.
type Terminal struct {
	Name string
	Wire *Wire
}

// Node applies an op to wires.
type Node struct {
	Name    string
	Op      Op
	Inputs  []*Wire
	Outputs []*Wire

	serial int // its place among the nodes that were added to its graph
}

// Wire carries one tensor, from a source, a constant or a node.
type Wire struct {
	Fact
	// Node makes the wire. It is nil for sources and constants.
	Node *Node
	// Name is set for sources.
	Name string

	graph   *Graph
	readers []*Node // one entry per input slot
	exposed int     // as so many of the graph's outputs
}

// NewGraph returns an empty graph.
func NewGraph() *Graph { return &Graph{} }

// Err returns the first error met while building.
func (g *Graph) Err() error { return g.err }

// Sources returns the graph's inputs, in the order they were added.
func (g *Graph) Sources() []*Wire { return slices.Clone(g.sources) }

// Outputs returns the graph's outputs, in the order they were named.
func (g *Graph) Outputs() []Terminal { return slices.Clone(g.outputs) }

// Demands returns the conditions that the nodes put on the signal's length.
func (g *Graph) Demands() []Demand { return slices.Clone(g.demands) }

// feedback marks an op whose second input comes from the row before, and so closes no cycle.
type feedback interface{ FeedsBack() }

func (n *Node) forwardInputs() []*Wire {
	if _, loops := n.Op.(feedback); loops {
		return n.Inputs[:1]
	}
	return n.Inputs
}

// Nodes returns the nodes that the outputs depend on, each after those it reads.
func (g *Graph) Nodes() []*Node {
	var order []*Node
	seen := map[*Node]bool{}
	var roots []*Wire
	var visit func(w *Wire)
	visit = func(w *Wire) {
		n := w.Node
		if n == nil || seen[n] {
			return
		}
		seen[n] = true
		forward := n.forwardInputs()
		for _, in := range forward {
			visit(in)
		}
		roots = append(roots, n.Inputs[len(forward):]...)
		order = append(order, n)
	}
	for _, out := range g.outputs {
		roots = append(roots, out.Wire)
	}
	for i := 0; i < len(roots); i++ {
		visit(roots[i])
	}
	return order
}

// Predecessor returns the node so many steps before n, or nil unless each step has exactly one
// input that is not a constant, and a node makes it.
func (n *Node) Predecessor(steps int) *Node {
	for ; steps > 0 && n != nil; steps-- {
		var only *Wire
		for _, in := range n.Inputs {
			if in.Value != nil || in == only {
				continue
			}
			if only != nil {
				return nil
			}
			only = in
		}
		if only == nil {
			return nil
		}
		n = only.Node
	}
	return n
}

// Successor returns the node so many steps after n, or nil unless each step's outputs go to
// exactly one node and nowhere else.
func (n *Node) Successor(steps int) *Node {
	for ; steps > 0 && n != nil; steps-- {
		var only *Node
		for _, out := range n.Outputs {
			if out.exposed > 0 {
				return nil
			}
			for _, reader := range out.readers {
				if only != nil && reader != only {
					return nil
				}
				only = reader
			}
		}
		n = only
	}
	return n
}
