package onnx

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/estimator"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// The linear models, and the way from scores to a label and probabilities that all classifiers share.

// labels returns the number that stands for each of a classifier's classes.
func (n *node) labels() []int64 {
	classes := classesOf(n.Node)
	if classes == nil {
		n.fail(fault.Malformed, "it lists no classes")
	}
	return classes.Labels
}

// postTransform returns NONE, LOGISTIC or SOFTMAX.
func (n *node) postTransform() string {
	name := n.text("post_transform", "NONE")
	if names, code := []string{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}, n.int("post_transform", 0); code != 0 {
		name = names[n.axis(code, len(names))]
	}
	if name != "NONE" && name != "LOGISTIC" && name != "SOFTMAX" {
		n.fail(fault.Unsupported, "the post_transform %q is not supported; NONE, LOGISTIC and SOFTMAX are", name)
	}
	return name
}

func (n *node) transformed(scores *pulse.Wire) *pulse.Wire {
	switch name := n.postTransform(); {
	case name == "NONE":
		return scores
	case n.lastSize(scores) == 1:
		n.fail(fault.Unsupported, "runtimes differ on the post_transform %s of a single score; apply it with a node of its own", name)
	case name == "LOGISTIC":
		return n.apply("Sigmoid", scores)
	}
	return n.add(tensor.Softmax(-1), scores)
}

// classified returns the label and the scores of a classifier that has a score for each class.
func (n *node) classified(scores *pulse.Wire) []*pulse.Wire {
	return []*pulse.Wire{n.add(estimator.Winner(n.labels()), scores), n.transformed(scores)}
}

// either returns one label where a single score is above a threshold, and another elsewhere.
func (n *node) either(score *pulse.Wire, threshold float32, above, otherwise int64) *pulse.Wire {
	label := func(value int64) *pulse.Wire { return n.g.Const(pulse.Ints([]int64{value})) }
	return n.add(tensor.Where(), n.by("Greater", n.reshape(score, score.Shape[0]), threshold), label(above), label(otherwise))
}

// bothScores makes two scores of one, as onnxruntime does: s and its complement if it is a share, and otherwise −s and s.
func (n *node) bothScores(score *pulse.Wire, isShare bool) *pulse.Wire {
	opposite := n.apply("Mul", score, n.vector(-1, 1))
	switch {
	case n.postTransform() == "LOGISTIC":
		return n.apply("Sigmoid", opposite)
	case isShare:
		return n.plus(opposite, []float32{1, 0})
	}
	return opposite
}

// linearScores gives so many weighted sums of the features.
func (n *node) linearScores(count int) *pulse.Wire {
	x, features := n.rows()
	weights := n.attribute("coefficients").Floats
	if count < 1 || int64(len(weights)) != int64(count)*int64(features) {
		n.fail(fault.BadShape, "it has %d coefficients, for %d scores from rows of %d features", len(weights), count, features)
	}
	matrix := n.transpose(n.g.Const(pulse.Floats(weights, count, features)), 1, 0)
	return n.plus(n.add(tensor.MatMul(), x, matrix), n.floats("intercepts", 0, count))
}

func importLinearRegressor(n *node) *pulse.Wire {
	return n.transformed(n.linearScores(n.int("targets", 1)))
}

func importLinearClassifier(n *node) []*pulse.Wire {
	labels := n.labels()
	if len(labels) != 2 || len(n.attribute("intercepts").Floats) != 1 {
		return n.classified(n.linearScores(len(labels)))
	}
	score := n.linearScores(1)
	return []*pulse.Wire{n.either(score, 0, labels[1], labels[0]), n.bothScores(score, true)}
}
