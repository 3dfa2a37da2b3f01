package onnx

import (
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
)

// contents is a whole file, whose operators have not been checked.
type contents struct{ onnxFile }

// readsOf returns a node's inputs, and then what its subgraphs take from around them.
func readsOf(n *format.Node) []string {
	reads := slices.Clone(n.Inputs)
	for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
		if g := n.Attributes[name].Graph; g != nil {
			reads = append(reads, capturedBy(g)...)
		}
	}
	return reads
}

func capturedBy(g *format.Graph) []string {
	own, reads := map[string]bool{}, namesOf(g.Outputs)
	for _, in := range g.Inputs {
		own[in.Name] = true
	}
	for _, t := range g.Initializers {
		own[t.Name] = true
	}
	for _, n := range g.Nodes {
		reads = append(reads, readsOf(n)...)
		for _, name := range n.Outputs {
			own[name] = true
		}
	}
	return slices.DeleteFunc(reads, func(name string) bool { return own[name] })
}

func namesOf(values []*format.Value) (names []string) {
	for _, v := range values {
		names = append(names, v.Name)
	}
	return names
}

func (c *contents) Topology() importer.Topology {
	g, known := c.model.Graph, Operators()
	topology := importer.Topology{Inputs: namesOf(g.Inputs), Outputs: namesOf(g.Outputs)}
	for _, n := range g.Nodes {
		kind, supported := qualified(n), true
		eachNode(&format.Graph{Nodes: []*format.Node{n}}, func(inner *format.Node) {
			supported = supported && obstacle(inner, c.model.Opset, known) == ""
		})
		topology.Nodes = append(topology.Nodes, importer.Node{
			Name: nameOf(n), Operator: n.Type, Reads: readsOf(n), Makes: n.Outputs, Supported: supported, Measures: kind == "Shape" || kind == "Size",
		})
	}
	return topology
}

func (c *contents) Cut(part importer.Part) (_ *File, err error) {
	defer fault.Recover(&err)
	whole := c.model.Graph
	g := &format.Graph{Nodes: slices.Clone(whole.Nodes), Initializers: slices.Clone(whole.Initializers), Inputs: slices.Clone(whole.Inputs), Outputs: slices.Clone(whole.Outputs)}
	if !importer.IsWhole(part) {
		selection, err := c.Topology().Select(part)
		if err != nil {
			return nil, err
		}
		c.narrow(g, selection, part)
	}
	f, model := c.onnxFile, *c.model
	f.model, f.hash, model.Graph = &model, importer.HashOfPart(part, c.hash), g
	if err := checkSupport(f.model); err != nil {
		return nil, err
	}
	f.classes, err = asEstimator(g)
	if err != nil {
		return nil, err
	}
	f.missing = mayBeMissing(g)
	return importer.NewFile(&f), nil
}

// narrow leaves in a copy of the graph only what a part needs.
func (c *contents) narrow(g *format.Graph, selection importer.Selection, part importer.Part) {
	values, lengths := c.describe(slices.Concat(part.Inputs, part.Outputs))
	g.Nodes, g.Inputs, g.Outputs = nil, nil, nil
	for _, place := range selection.Nodes {
		// A node that stays for one output must not replace the input that stands for another.
		n := *c.model.Graph.Nodes[place]
		n.Name, n.Outputs = nameOf(&n), slices.Clone(n.Outputs)
		for i, name := range n.Outputs {
			if slices.Contains(part.Inputs, name) {
				n.Outputs[i] = name + "\x00unused"
			}
		}
		g.Nodes = append(g.Nodes, &n)
	}
	valueOf := func(name string) *format.Value {
		if v := values[name]; v != nil {
			return v
		}
		return &format.Value{Name: name, Type: floatType}
	}
	for _, name := range selection.Inputs {
		g.Inputs = append(g.Inputs, valueOf(name))
	}
	c.shareClock(g.Inputs, lengths)
	for _, name := range selection.Outputs {
		g.Outputs = append(g.Outputs, valueOf(name))
	}
}

func (c *contents) Tensors() map[string]Port {
	ports := map[string]Port{}
	values, _ := c.describe(nil)
	for _, port := range declared(slices.Collect(maps.Values(values))) {
		ports[port.Name] = port
	}
	return ports
}
