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
// It also returns the lengths in time of those that it has computed.
func (c *contents) describe(wanted []string) (map[string]*format.Value, map[string]pulse.Dim) {
	g := c.model.Graph
	values := takenShapes(g)
	for _, v := range g.Declared() {
		if taken := values[v.Name]; taken == nil || (v.HasShape && !lessKnown(v, taken)) {
			values[v.Name] = v
		}
	}
	lengths := map[string]pulse.Dim{}
	for name, v := range c.survey(wanted) {
		values[name] = declare(name, v)
		if axis := v.TimeAxis(); axis >= 0 {
			lengths[name] = v.Shape[axis]
		}
	}
	for _, port := range slices.Concat(g.Outputs, g.Inputs) {
		if port.Type != 0 || values[port.Name] == nil || slices.Contains(g.Inputs, port) {
			values[port.Name] = port
		}
	}
	return values, lengths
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

// shareClock names the time axes of a part's inputs as the least whole multiples of one unit, so that
// they keep the rates that they have in the whole model. lengths has those of the cut inputs.
func (c *contents) shareClock(inputs []*format.Value, lengths map[string]pulse.Dim) {
	const maxMultiple = 1 << 20
	ports, clock := declared(inputs), importer.Clock(c.Inputs())
	if !slices.ContainsFunc(ports, func(in Port) bool { _, cut := lengths[in.Name]; return cut }) {
		return
	}
	type rate struct {
		axis      int
		rows, per int64
	}
	rates, common, divisor := map[int]rate{}, int64(1), int64(0)
	for i, in := range ports {
		fact, clear := importer.PlainFact(in)
		axis := fact.TimeAxis()
		length, cut := lengths[in.Name]
		if !clear || axis < 0 || (!cut && importer.Clock(ports[i:i+1]) != clock) {
			continue
		} else if !cut {
			length = fact.Shape[axis]
		}
		if rows, per := sym.Rate(length); rows > 0 && max(rows, per, common) <= maxMultiple {
			rates[i], common = rate{axis, rows, per}, common*per/sym.GCD(common, per)
		}
	}
	for _, r := range rates {
		divisor = sym.GCD(divisor, r.rows*common/r.per)
	}
	for i, r := range rates {
		renamed := *inputs[i]
		renamed.Names = slices.Clone(renamed.Names)
		renamed.Names[r.axis] = strings.TrimPrefix(fmt.Sprintf("%d*steps", r.rows*common/r.per/divisor), "1*")
		inputs[i] = &renamed
	}
}

var typeCodes = map[pulse.DType]int64{
	pulse.Float32: 1, pulse.Uint8: 2, pulse.Int8: 3, pulse.Uint16: 4, pulse.Int16: 5, pulse.Int32: 6, pulse.Int64: 7, pulse.Bool: 9, pulse.Float64: 11,
}

func declare(name string, v *value) *format.Value {
	declared := &format.Value{Name: name, Type: cmp.Or(v.code, typeCodes[v.Type]), HasShape: true}
	for _, d := range v.Shape {
		size, axisName := 0, d.String()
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
