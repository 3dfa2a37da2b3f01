package pipeline

import (
	"slices"

	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// What pipelines do for models that take a table of features, and give classes.

// Classes are those that a classifier's label, or its scores, speak of.
type Classes = importer.Classes

// classesOf returns those of the output with this name, if they fit its rows.
func classesOf(file *onnx.File, name string, kind pulse.DType, width int) *Classes {
	for _, port := range file.Outputs() {
		c := port.Classes
		if port.Name != name || c == nil {
			continue
		}
		if isLabel := c.Labels != nil; (isLabel && width == 1 && kind != pulse.Float32) || (!isLabel && width == len(c.Names)) {
			return c
		}
	}
	return nil
}

// withClasses names the scores of a classifier.
func (s *stage) withClasses(out series) series {
	out.classes = classesOf(s.file, out.port, out.Type, out.width())
	if out.classes != nil && out.classes.Labels == nil {
		out.channels = out.classes.Names
	}
	return out
}

// classes returns those of a signal that comes straight from a classifier, or nil.
func (l link) classes() *Classes {
	if l.kind == nil || l.kind.name != "model" {
		return nil
	}
	return l.signals[l.index].classes
}

// labelsAsScores turns each label that the stage reads into a score of 1 for its class, and 0 for the others.
func (s *stage) labelsAsScores() {
	for i, source := range s.reads {
		if c := source.classes(); c != nil && c.Labels != nil {
			label := s.in[i].shaped(1).Then(tensor.Cast(pulse.Int64))
			matches := label.Then(tensor.Elementwise("Equal"), s.graph.Const(pulse.Ints(c.Labels, len(c.Labels))))
			s.in[i] = series{Wire: matches.Then(tensor.Cast(pulse.Float32)), channels: c.Names}
		}
	}
}

// areColumns reports whether inputs are the columns of one table, as those of a model that was trained on a data frame are.
func areColumns(ports []onnx.Port) bool {
	return len(ports) > 1 && !slices.ContainsFunc(ports, func(port onnx.Port) bool {
		return !slices.Equal(sizesOf(port), []int{open, 1}) || port.AxisNames[0] != ports[0].AxisNames[0]
	})
}

// splitColumns gives each of the model's inputs the channel of its name, if the stage reads one signal that has them all.
func (b *binding) splitColumns() {
	x := b.in[0]
	lacks := func(port onnx.Port) bool { return !slices.Contains(x.channels, port.Name) }
	if len(b.in) != 1 || modeOf(b.stage) != "sequence" || !areColumns(b.ports) || slices.ContainsFunc(b.ports, lacks) {
		return
	}
	b.in, b.from = nil, slices.Repeat(b.from, len(b.ports))
	for _, port := range b.ports {
		place := pulse.Ints([]int64{int64(slices.Index(x.channels, port.Name))})
		b.in = append(b.in, x.then(tensor.Gather(1), b.graph.Const(place)))
	}
}
