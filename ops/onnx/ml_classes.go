package onnx

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
)

// No wire holds text. A class that is a string travels as its place among the classes, and its name is
// kept for the model's outputs. That is right as long as the string is only moved.

const floatType, int64Type, stringType = 1, 7, 8

var (
	keepLabels = strings.Fields("Identity Cast Reshape Squeeze Unsqueeze Flatten")
	keepScores = strings.Fields("Identity Cast ai.onnx.ml::Normalizer")
	pickLabels = strings.Fields("Gather ai.onnx.ml::ArrayFeatureExtractor")
)

func namedClasses(names []string) *importer.Classes {
	c := &importer.Classes{Names: names}
	for place := range names {
		c.Labels = append(c.Labels, int64(place))
	}
	return c
}

func numberedClasses(labels []int64) *importer.Classes {
	c := &importer.Classes{Labels: labels}
	for _, label := range labels {
		c.Names = append(c.Names, strconv.FormatInt(label, 10))
	}
	return c
}

// classesOf returns those that a node lists, or nil.
func classesOf(proto *format.Node) *importer.Classes {
	n := &node{Node: proto}
	if names := n.attribute("classlabels_strings").Strings; names != nil {
		return namedClasses(names)
	}
	if labels := slices.Concat(n.attribute("classlabels_ints").Ints, n.attribute("classlabels_int64s").Ints); labels != nil {
		return numberedClasses(labels)
	}
	return nil
}

// A classTrace follows labels and scores through a graph.
type classTrace struct {
	constants      map[string]*format.Tensor
	labels, scores map[string]*importer.Classes
	isText         map[string]bool
}

// isEstimator reports whether a graph has operators of classical machine learning.
func isEstimator(g *format.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n *format.Node) bool { return n.Domain == mlDomain })
}

// asEstimator readies such a graph, and returns the classes of its outputs.
// The graph's lists must be its own; what they point to is left unchanged.
func asEstimator(g *format.Graph) (map[string]*importer.Classes, error) {
	if !isEstimator(g) {
		return nil, nil
	}
	t := classTrace{map[string]*format.Tensor{}, map[string]*importer.Classes{}, map[string]*importer.Classes{}, map[string]bool{}}
	for i, x := range g.Initializers {
		t.constants[x.Name] = x
		if x.Type == stringType {
			t.labels[x.Name], t.isText[x.Name] = namedClasses(x.Strings), true
			g.Initializers[i] = &format.Tensor{Name: x.Name, Type: int64Type, Shape: x.Shape, Ints: t.labels[x.Name].Labels}
		}
	}
	for i, n := range g.Nodes {
		if qualified(n) == "Cast" && t.isText[first(n.Inputs, "")] && (&node{Node: n}).int("to", 0) == stringType {
			g.Nodes[i] = &format.Node{Name: n.Name, Type: "Identity", Inputs: n.Inputs, Outputs: n.Outputs}
		}
		if err := t.follow(g.Nodes[i]); err != nil {
			return nil, err
		}
	}
	return t.ofOutputs(g.Outputs), nil
}

// declareRows takes the first axis of an estimator's features for time, whatever it is called, and even if it was exported as 1.
func declareRows(g *format.Graph) {
	if !isEstimator(g) {
		return
	}
	for _, in := range g.Inputs {
		if len(in.Sizes) == 2 && in.Sizes[0] <= 1 && in.Sizes[1] >= 1 {
			in.Sizes[0], in.Names[0] = 0, "rows"
		}
	}
}

func (t classTrace) follow(n *format.Node) error {
	kind, in, out := qualified(n), first(n.Inputs, ""), first(n.Outputs, "")
	moves := slices.Contains(keepLabels, kind) || slices.Contains(pickLabels, kind)
	for i, name := range readsOf(n) {
		if t.isText[name] && (i > 0 || !moves || kind == "Cast") {
			return fault.New(fault.Unsupported, "node %q (%s) computes with the strings %q; strings are supported only as a classifier's labels", nameOf(n), n.Type, name)
		}
	}
	if moves {
		t.labels[out], t.isText[out] = t.labels[in], t.isText[in]
	}
	own := classesOf(n)
	switch {
	case slices.Contains(keepScores, kind):
		t.scores[out] = t.scores[in]
	case n.Domain != mlDomain:
	case n.Type == "ArrayFeatureExtractor" && t.labels[in] == nil:
		t.labels[out] = constantClasses(t.constants[in])
	case own == nil:
	case n.Type == "ZipMap":
		// What made the scores knows better which class each favours.
		t.scores[out] = &importer.Classes{Names: own.Names}
		if known := t.scores[in]; known != nil && (known.Names == nil || slices.Equal(reversed(known.Names), own.Names)) {
			t.scores[out] = known
		}
	case len(n.Outputs) == 2:
		t.labels[out], t.isText[out] = own, n.Attributes["classlabels_strings"] != nil
		t.scores[n.Outputs[1]] = &importer.Classes{Names: favoured(n, own.Names)}
	}
	return nil
}

// favoured returns the class that each of a classifier's scores speaks for. A support vector machine
// with no probabilities scores pairs of classes. With two, onnxruntime puts the winner's score in the loser's place.
func favoured(n *format.Node, classes []string) []string {
	switch {
	case n.Type != "SVMClassifier" || (&node{Node: n}).attribute("prob_a").Floats != nil:
		return classes
	case len(classes) == 2:
		return reversed(classes)
	}
	return nil
}

func reversed(names []string) []string {
	names = slices.Clone(names)
	slices.Reverse(names)
	return names
}

// constantClasses returns the classes in a list of distinct integers, and nil for any other tensor.
func constantClasses(t *format.Tensor) *importer.Classes {
	const maxClasses = 1 << 16
	if t == nil || len(t.Shape) != 1 || t.Shape[0] > maxClasses || isReal(storages[t.Type].loadsAs) {
		return nil
	}
	x, err := decode(t)
	if err != nil || x.Len() == 0 || len(slices.Compact(slices.Sorted(slices.Values(x.Ints)))) != x.Len() {
		return nil
	}
	return numberedClasses(x.Ints)
}

// ofOutputs also declares the outputs that are text or maps as what they become.
func (t classTrace) ofOutputs(outputs []*format.Value) map[string]*importer.Classes {
	found := map[string]*importer.Classes{}
	var labels []*importer.Classes
	for i, out := range outputs {
		changed := *out
		if t.isText[out.Name] {
			changed.Type = int64Type
		} else if out.Type == 0 && t.scores[out.Name] != nil {
			changed.Type = floatType
		}
		outputs[i] = &changed
		if t.labels[out.Name] != nil && !isReal(storages[changed.Type].loadsAs) {
			found[out.Name], labels = t.labels[out.Name], append(labels, t.labels[out.Name])
		}
	}
	for _, out := range outputs {
		switch scores := t.scores[out.Name]; {
		case scores != nil && scores.Names != nil:
			found[out.Name] = scores
		case scores == nil && len(labels) == 1 && out.Type == floatType && len(out.Sizes) == 2 && out.Sizes[1] == int64(len(labels[0].Names)):
			found[out.Name] = &importer.Classes{Names: labels[0].Names}
		}
	}
	return found
}
