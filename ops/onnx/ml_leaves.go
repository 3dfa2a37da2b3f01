package onnx

import (
	"slices"
	"strings"

	"github.com/pulsed/pulsed/ops/estimator"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// An isolation forest is exported as a node for each tree, which gives the number of a leaf, and some
// twenty-five nodes that turn that into a depth. Whatever follows from one leaf alone can be computed
// for all leaves at load, so a sum of such values is a single forest.

// A tabled wire has one value in a row, which depends only on the leaf that a tree reaches.
type tabled struct {
	features *pulse.Wire
	tree     estimator.Trees
	// values is a constant, with the value for each of the tree's nodes.
	values *pulse.Wire
}

// ofLeaves lists the ops that work on each value alone.
var ofLeaves = strings.Fields("Add Cast Div Equal Exp Greater Less Log Lookup Max Min Mul Neg Pow Sub Where")

// noteTree remembers a wire that holds the result of a single tree.
func (n *node) noteTree(result, features *pulse.Wire, t estimator.Trees) {
	if len(t.Roots) != 1 || t.Targets != 1 || t.Combine != estimator.Sum || result.Value != nil {
		return
	}
	values := make([]float32, len(t.Nodes))
	for i, each := range t.Nodes {
		for _, vote := range each.Votes {
			values[i] += vote.Weight
		}
	}
	if n.tables == nil {
		n.tables = map[*pulse.Wire]*tabled{}
	}
	n.tables[result] = &tabled{features, t, n.vector(values...)}
}

// tableOf returns nil unless the wire is tabled.
func (n *node) tableOf(w *pulse.Wire) *tabled {
	table, known := n.tables[w]
	if !known && w.Node != nil {
		table = n.tabulate(w.Node)
		n.tables[w] = table
	}
	return table
}

func (n *node) tabulate(maker *pulse.Node) *tabled {
	name := maker.Op.Name()
	if name == "Reshape" {
		return n.tableOf(maker.Inputs[0])
	} else if !slices.Contains(ofLeaves, name) {
		return nil
	}
	var result *tabled
	// The ops run in a graph of their own, since one may fail for a node that no row reaches.
	g, inputs := pulse.NewGraph(), []*pulse.Wire{}
	for _, in := range maker.Inputs {
		table := n.tableOf(in)
		switch {
		case in.Value != nil && in.Value.Len() == 1:
			inputs = append(inputs, g.Const(in.Value))
		case table == nil || volume(in.Shape) != volume(maker.Outputs[0].Shape) || (result != nil && &result.tree.Roots[0] != &table.tree.Roots[0]):
			return nil
		default:
			result, inputs = table, append(inputs, g.Const(table.values.Value))
		}
	}
	if result == nil || !n.affords(result, valueBytes) {
		return nil
	}
	values := g.Add(maker.Op, inputs...).Value
	if values == nil {
		return nil
	}
	return &tabled{result.features, result.tree, n.g.Const(values)}
}

// summedTrees returns the sum of the node's inputs as one forest, or nil unless they are all tabled on the same features.
func (n *node) summedTrees() *pulse.Wire {
	if n.tables == nil {
		return nil
	}
	var features *pulse.Wire
	forest := estimator.Trees{Targets: 1}
	for _, term := range n.all() {
		table := n.tableOf(term)
		if table == nil || term.Type != pulse.Float32 || !slices.Equal(term.Shape, n.in(0).Shape) || !n.affords(table, nodeBytes) {
			return nil
		}
		source, columns := pickedColumns(table.features)
		if features != nil && source != features {
			return nil
		}
		features, forest = source, table.addedTo(forest, columns)
	}
	return n.reshape(n.walk(features, forest, "SUM"), n.in(0).Shape...)
}

// What a node of a tree takes in a table and in a forest, and the most that all may take together.
const valueBytes, nodeBytes, maxTableBytes = 8, 128, 1 << 28

// affords counts memory for each node of a tree. Past the limit, the nodes run as the file has them.
func (t *target) affords(table *tabled, bytes int64) bool {
	t.tableBytes += bytes * int64(len(table.tree.Nodes))
	return t.tableBytes <= maxTableBytes
}

// pickedColumns looks through a node that takes fixed columns of a matrix. It returns none if there is no such node.
func pickedColumns(x *pulse.Wire) (source *pulse.Wire, columns []int64) {
	if x.Node == nil || (x.Node.Op != tensor.Gather(1) && x.Node.Op != tensor.Gather(-1)) {
		return x, nil
	}
	source, places := x.Node.Inputs[0], x.Node.Inputs[1].Value
	if places == nil || len(places.Shape) != 1 || slices.ContainsFunc(places.Ints, func(place int64) bool { return place < 0 }) {
		return x, nil
	}
	return source, places.Ints
}

func (t *tabled) addedTo(forest estimator.Trees, columns []int64) estimator.Trees {
	start := len(forest.Nodes)
	forest.Roots = append(forest.Roots, start+t.tree.Roots[0])
	for i, each := range t.tree.Nodes {
		each.Yes, each.No, each.Votes = start+each.Yes, start+each.No, []estimator.Vote{{Weight: t.values.Value.Floats[i]}}
		// A node that no row reaches may name any feature.
		if each.Feature >= 0 && each.Feature < len(columns) {
			each.Feature = int(columns[each.Feature])
		}
		forest.Nodes = append(forest.Nodes, each)
	}
	return forest
}

func importSum(n *node) []*pulse.Wire {
	if forest := n.summedTrees(); forest != nil {
		return []*pulse.Wire{forest}
	}
	return variadic("Add")(n)
}
