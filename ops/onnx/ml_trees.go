package onnx

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/estimator"
	"github.com/pulsed/pulsed/pulse"
)

var (
	testsByName = map[string]estimator.Test{
		"LEAF": estimator.Leaf, "BRANCH_LEQ": estimator.AtMost, "BRANCH_LT": estimator.Less, "BRANCH_GTE": estimator.AtLeast,
		"BRANCH_GT": estimator.Greater, "BRANCH_EQ": estimator.Equal, "BRANCH_NEQ": estimator.NotEqual,
	}
	// testsByCode is followed by the test for a member of a set.
	testsByCode = []estimator.Test{estimator.AtMost, estimator.Less, estimator.AtLeast, estimator.Greater, estimator.Equal, estimator.NotEqual}
	aggregates  = []string{"AVERAGE", "SUM", "MIN", "MAX"}
)

// reals returns an attribute that is a list of floats or a tensor, or that has a twin which is a tensor.
func (n *node) reals(name string) []float64 {
	for _, each := range []string{name, name + "_as_tensor"} {
		if n.attribute(each).Tensor != nil {
			return realsOf(n.tensor(each).Value)
		}
	}
	return realsOf(&pulse.Tensor{Floats: n.attribute(name).Floats})
}

// column returns one of several lists that run side by side.
func column[T any](n *node, name string, list []T, count int) []T {
	if len(list) != count {
		n.fail(fault.Malformed, "its %s has %d values, and should have %d", name, len(list), count)
	}
	return list
}

func (n *node) intColumn(name string, count int) []int { return column(n, name, n.ints(name), count) }

// tests returns so many nodes, with all but their kind of test and the nodes after them.
func (n *node) tests(thresholdsName string, count int) []estimator.Node {
	features, thresholds := n.intColumn("nodes_featureids", count), column(n, thresholdsName, n.reals(thresholdsName), count)
	missing := make([]int, count)
	if n.ints("nodes_missing_value_tracks_true") != nil {
		missing = n.intColumn("nodes_missing_value_tracks_true", count)
	}
	nodes := make([]estimator.Node, count)
	for i := range nodes {
		nodes[i] = estimator.Node{Feature: features[i], Threshold: thresholds[i], MissingPasses: missing[i] != 0}
	}
	return nodes
}

// numberedTrees reads trees whose nodes have a tree's number and one of their own. Each tree's first is
// its root. The lists of votes start with the prefix.
func (n *node) numberedTrees(prefix string, targets int) estimator.Trees {
	type id struct{ tree, node int }
	modes := n.attribute("nodes_modes").Strings
	count := len(modes)
	trees, numbers := n.intColumn("nodes_treeids", count), n.intColumn("nodes_nodeids", count)
	t := estimator.Trees{Nodes: n.tests("nodes_values", count), Targets: targets}
	places, rooted := make(map[id]int, count), map[int]bool{}
	for i, tree := range trees {
		places[id{tree, numbers[i]}] = i
		if len(places) != i+1 {
			n.fail(fault.Malformed, "tree %d has two nodes numbered %d", tree, numbers[i])
		} else if !rooted[tree] {
			rooted[tree], t.Roots = true, append(t.Roots, i)
		}
	}
	find := func(tree, number int) int {
		place, found := places[id{tree, number}]
		if !found {
			n.fail(fault.Malformed, "tree %d has no node %d", tree, number)
		}
		return place
	}
	yes, no := n.intColumn("nodes_truenodeids", count), n.intColumn("nodes_falsenodeids", count)
	for i, mode := range modes {
		test, known := testsByName[mode]
		if !known {
			n.fail(fault.Malformed, "there is no mode %q of a node", mode)
		} else if test != estimator.Leaf {
			t.Nodes[i].Test, t.Nodes[i].Yes, t.Nodes[i].No = test, find(trees[i], yes[i]), find(trees[i], no[i])
		}
	}
	weights := n.reals(prefix + "_weights")
	ofTree, ofNode, ofTarget := n.intColumn(prefix+"_treeids", len(weights)), n.intColumn(prefix+"_nodeids", len(weights)), n.intColumn(prefix+"_ids", len(weights))
	for i, weight := range weights {
		leaf := &t.Nodes[find(ofTree[i], ofNode[i])]
		leaf.Votes = append(leaf.Votes, estimator.Vote{Target: ofTarget[i], Weight: float32(weight)})
	}
	return t
}

// walk returns the results of trees for rows of features, combined in the way that aggregates names.
func (n *node) walk(x *pulse.Wire, t estimator.Trees, aggregate string) *pulse.Wire {
	if !slices.Contains(aggregates, aggregate) {
		n.fail(fault.Malformed, "there is no aggregate_function %q", aggregate)
	}
	t.Combine = map[string]estimator.Combination{"MIN": estimator.Least, "MAX": estimator.Greatest}[aggregate]
	forest, err := estimator.NewForest(t)
	n.failOn(err)
	results := n.add(forest, x)
	if aggregate == "AVERAGE" {
		return n.by("Div", results, float32(len(t.Roots)))
	}
	n.noteTree(results, x, t)
	return results
}

// baseValues returns what is added to each of so many results, or nothing.
func (n *node) baseValues(count int) (values []float32) {
	for _, value := range n.reals("base_values") {
		values = append(values, float32(value))
	}
	if values == nil {
		return nil
	}
	return column(n, "base_values", values, count)
}

func importTreeRegressor(n *node) *pulse.Wire {
	x, _ := n.rows()
	t := n.numberedTrees("target", n.int("n_targets", 1))
	return n.transformed(n.plus(n.walk(x, t, n.text("aggregate_function", "SUM")), n.baseValues(t.Targets)))
}

// importTreeClassifier follows onnxruntime for two classes with votes for only one. That is the first,
// and its score is the second's: a probability if no weight is negative, and otherwise a margin.
func importTreeClassifier(n *node) []*pulse.Wire {
	x, _ := n.rows()
	labels, voted := n.labels(), n.ints("class_ids")
	if len(labels) != 2 || (slices.Contains(voted, 0) && slices.Contains(voted, 1)) {
		return n.classified(n.plus(n.walk(x, n.numberedTrees("class", len(labels)), "SUM"), n.baseValues(len(labels))))
	}
	if slices.Contains(voted, 1) || len(n.reals("base_values")) == 2 {
		n.fail(fault.Unsupported, "runtimes differ on two classes with one score, unless that is the first class's and has at most one base value")
	}
	score := n.plus(n.walk(x, n.numberedTrees("class", 1), "SUM"), n.baseValues(1))
	isShare, threshold := true, float32(0.5)
	if slices.ContainsFunc(n.reals("class_weights"), func(weight float64) bool { return weight < 0 }) {
		isShare, threshold = false, 0
	}
	return []*pulse.Wire{n.either(score, threshold, labels[1], labels[0]), n.bothScores(score, isShare)}
}

// importTreeEnsemble reads the form that lists its tests and its leaves apart.
func importTreeEnsemble(n *node) *pulse.Wire {
	x, _ := n.rows()
	modes, weights, members := n.reals("nodes_modes"), n.reals("leaf_weights"), n.reals("membership_values")
	count := len(modes)
	t := estimator.Trees{Nodes: n.tests("nodes_splits", count), Roots: n.ints("tree_roots"), Targets: n.int("n_targets", 1)}
	for i, target := range n.intColumn("leaf_targetids", len(weights)) {
		t.Nodes = append(t.Nodes, estimator.Node{Votes: []estimator.Vote{{Target: target, Weight: float32(weights[i])}}})
	}
	next := func(side string) []int {
		places := n.intColumn("nodes_"+side+"nodeids", count)
		for i, isLeaf := range n.intColumn("nodes_"+side+"leafs", count) {
			if isLeaf == 0 {
				n.requirePlace(places[i], count)
			} else {
				places[i] = count + n.requirePlace(places[i], len(weights))
			}
		}
		return places
	}
	for _, root := range t.Roots {
		n.requirePlace(root, count)
	}
	yes, no := next("true"), next("false")
	for i, mode := range modes {
		t.Nodes[i].Yes, t.Nodes[i].No = yes[i], no[i]
		if int(mode) != len(testsByCode) {
			t.Nodes[i].Test = testsByCode[n.requirePlace(int(mode), len(testsByCode))]
			continue
		}
		end := slices.IndexFunc(members, math.IsNaN)
		if end < 0 {
			end = len(members)
		}
		t.Nodes, members = withMembers(t.Nodes, i, members[:end]), members[min(end+1, len(members)):]
	}
	results := n.walk(x, t, aggregates[n.requirePlace(n.int("aggregate_function", 1), len(aggregates))])
	return n.cast(n.transformed(results), n.in(0).Type)
}

func (n *node) requirePlace(place, count int) int {
	if place < 0 || place >= count {
		n.fail(fault.Malformed, "it refers to place %d in a list of %d", place, count)
	}
	return place
}

// withMembers turns a node into a chain of tests, which a feature passes if it equals any of the members.
func withMembers(nodes []estimator.Node, place int, members []float64) []estimator.Node {
	nodes[place].Test, nodes[place].Threshold = estimator.Equal, math.NaN() // which only a missing value can pass
	for _, member := range members {
		link := nodes[place]
		link.Threshold, link.MissingPasses = member, false
		nodes[place].No = len(nodes)
		nodes = append(nodes, link)
	}
	return nodes
}
