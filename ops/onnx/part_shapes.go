package onnx

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A tensor at which a model is cut needs a type and a shape, and few files declare those.

// describe tells what it can of the wanted tensors, or of all. The model's own ports stay as declared.
// For the others, what the nodes before a tensor make of it counts most, then what the file declares,
// and then what the nodes after it take.
func (c *contents) describe(wanted []string) map[string]*format.Value {
	g := c.model.Graph
	values := takenShapes(g)
	for _, v := range g.Declared() {
		if taken := values[v.Name]; taken == nil || (v.HasShape && !lessKnown(v, taken)) {
			values[v.Name] = v
		}
	}
	computed := c.survey(wanted)
	rates := map[string]pulse.Dim{}
	for name, v := range computed {
		if axis := v.TimeAxis(); axis >= 0 && (wanted == nil || slices.Contains(wanted, name)) {
			rates[name] = v.Shape[axis]
		}
	}
	axisNames := c.timeNames(rates, wanted == nil)
	for name, v := range computed {
		values[name] = declare(name, v, axisNames[name])
	}
	for _, port := range slices.Concat(g.Outputs, g.Inputs) {
		if port.Type != 0 || values[port.Name] == nil || slices.Contains(g.Inputs, port) {
			values[port.Name] = port
		}
	}
	return values
}

func lessKnown(v, other *format.Value) bool {
	open := func(v *format.Value) int {
		return len(slices.DeleteFunc(slices.Clone(v.Sizes), func(size int64) bool { return size > 0 }))
	}
	return open(v) > open(other)
}

// survey imports the nodes that lead to the wanted tensors, or all, for one signal of any length. It
// passes over what is not supported, and ends at the first node that fails.
func (c *contents) survey(wanted []string) map[string]*value {
	topology, g := c.Topology(), pulse.NewGraph()
	places := upTo(len(topology.Nodes))
	if wanted != nil {
		selection, _ := topology.Select(importer.Part{Outputs: slices.Compact(slices.Sorted(slices.Values(wanted)))})
		places = selection.Nodes
	}
	s := c.newScope(g, Options{})
	s.weights = map[string]*format.Tensor{}
	for _, t := range c.model.Graph.Initializers {
		s.weights[t.Name] = t
	}
	for i, in := range c.Inputs() {
		if fact, clear := importer.PlainFact(in); clear {
			s.values[in.Name] = s.input(in.Name, fact, c.model.Graph.Inputs[i].Type)
		}
	}
	missing := func(name string) bool { return name != "" && s.values[name] == nil && s.weights[name] == nil }
	found := map[string]*value{}
	for _, place := range places {
		n := topology.Nodes[place]
		if !n.Supported || slices.ContainsFunc(n.Reads, missing) {
			continue
		}
		if err := s.try(c.model.Graph.Nodes[place]); err != nil {
			break
		}
		for _, name := range n.Makes {
			if v := s.values[name]; v != nil && v.Wire != nil && v.Typed() {
				found[name] = v
			}
		}
	}
	return found
}

func (s *scope) try(n *format.Node) (err error) {
	defer fault.Recover(&err)
	s.importNode(n)
	return s.g.Err()
}

// timeNames names the time axes of tensors that have these lengths. For a listing that is the length
// itself. Inputs need whole multiples of one unit, which is that of the model's own if it can be.
func (c *contents) timeNames(lengths map[string]pulse.Dim, listed bool) map[string]string {
	unit, common := importer.Clock(c.Inputs()), int64(1)
	for _, length := range lengths {
		if _, per := sym.Rate(length); per > 0 && common < 1<<20 {
			common *= per / sym.GCD(common, per)
		}
	}
	if common > 1 || unit == "" {
		unit = "steps"
	}
	names := map[string]string{}
	for name, length := range lengths {
		switch rows, per := sym.Rate(length); {
		case listed:
			names[name] = length.String()
		case per > 0 && rows*common/per > 1:
			names[name] = fmt.Sprintf("%d*%s", rows*common/per, unit)
		default:
			names[name] = unit
		}
	}
	return names
}

var typeCodes = map[pulse.DType]int64{
	pulse.Float32: 1, pulse.Uint8: 2, pulse.Int8: 3, pulse.Uint16: 4, pulse.Int16: 5, pulse.Int32: 6, pulse.Int64: 7, pulse.Bool: 9, pulse.Float64: 11,
}

func declare(name string, v *value, timeName string) *format.Value {
	declared := &format.Value{Name: name, Type: cmp.Or(v.code, typeCodes[v.Type]), HasShape: true}
	for _, d := range v.Shape {
		size, axisName := 0, timeName
		if fixed, isFixed := d.Int(); isFixed {
			size, axisName = fixed, ""
		}
		declared.Sizes, declared.Names = append(declared.Sizes, int64(size)), append(declared.Names, axisName)
	}
	return declared
}

var keepShape = strings.Fields("Identity Relu LeakyRelu Elu Gelu Tanh Sigmoid Softplus BatchNormalization LayerNormalization")

// takenShapes returns the shapes that the weights of convolutions and recurrent layers imply for their inputs.
func takenShapes(g *format.Graph) map[string]*format.Value {
	weights, taken := map[string]*format.Tensor{}, map[string]*format.Value{}
	for _, t := range g.Initializers {
		weights[t.Name] = t
	}
	for _, n := range slices.Backward(g.Nodes) {
		var v *format.Value
		if len(n.Inputs) > 1 && weights[n.Inputs[1]] != nil {
			v = takenBy(&node{Node: n}, weights[n.Inputs[1]])
		}
		if slices.Contains(keepShape, n.Type) {
			v = taken[first(n.Outputs, "")]
		}
		if v != nil && len(n.Inputs) > 0 {
			taken[n.Inputs[0]] = &format.Value{Name: n.Inputs[0], Type: v.Type, HasShape: true, Sizes: v.Sizes, Names: v.Names}
		}
	}
	return taken
}

// takenBy returns nil if a node's weights say nothing of its input.
func takenBy(n *node, weights *format.Tensor) *format.Value {
	shape := weights.Shape
	if len(shape) < 3 {
		return nil
	}
	v := &format.Value{Type: weights.Type, Sizes: make([]int64, len(shape)), Names: make([]string, len(shape))}
	v.Names[0] = "batch"
	if len(shape) == 3 {
		v.Names[2] = "time"
	}
	switch n.Type {
	case "Conv", "FusedConv":
		v.Sizes[1] = shape[1] * int64(n.int("group", 1))
	case "ConvTranspose":
		v.Sizes[1] = shape[0]
	case "RNN", "GRU", "LSTM":
		v.Sizes, v.Names = []int64{0, 0, shape[2]}, []string{"time", "batch", ""}
		if n.flag("layout") {
			v.Names = []string{"batch", "time", ""}
		}
	default:
		return nil
	}
	return v
}
