package format

import (
	"maps"
	"strconv"
)

// A function is a FunctionProto: an operator that the model defines by other nodes.
type function struct {
	inputs, outputs []string
	nodes           []*Node
	defaults        map[string]*Attribute
}

type functionName struct{ domain, name, overload string }

func (r *reader) function(data []byte, m *Model) {
	var name functionName
	body := &function{defaults: map[string]*Attribute{}}
	r.fields(data, func(f field) {
		switch f.number {
		case 1:
			name.name = string(f.bytes)
		case 4:
			body.inputs = append(body.inputs, string(f.bytes))
		case 5:
			body.outputs = append(body.outputs, string(f.bytes))
		case 7:
			body.nodes = append(body.nodes, r.node(f.bytes, 0))
		case 9:
			if version := r.opset(f.bytes); m.Opset == 0 {
				m.Opset = version
			}
		case 10:
			name.domain = string(f.bytes)
		case 11:
			key, attribute := r.attribute(f.bytes, 0)
			body.defaults[key] = attribute
		case 13:
			name.overload = string(f.bytes)
		}
	})
	r.functions[name] = body
}

// A call holds what one use of a function puts in place of its names. The zero value changes nothing.
type call struct {
	label      string
	names      map[string]string
	attributes map[string]*Attribute
}

// longestLabel bounds the names of inlined nodes, which would otherwise multiply the file's size.
const longestLabel = 200

func shortened(name string) string { return name[max(len(name)-longestLabel, 0):] }

func (r *reader) renamed(c call, name string) string {
	if c.names == nil || name == "" {
		return name
	}
	if _, known := c.names[name]; !known {
		c.names[name] = shortened(name) + "#" + strconv.Itoa(r.entries)
	}
	r.count(1 + len(name)/longestLabel)
	return c.names[name]
}

// inlined appends nodes to flat, with the bodies of functions in place of their calls.
func (r *reader) inlined(flat, nodes []*Node, c call, depth int) []*Node {
	r.checkDepth(depth)
	for _, original := range nodes {
		r.countNode()
		if r.err != nil {
			return nil
		}
		n := r.copied(original, c, depth)
		body := r.functions[functionName{n.Domain, n.Type, n.overload}]
		if body == nil {
			flat = append(flat, n)
			continue
		}
		r.count(len(body.inputs) + len(body.outputs) + len(body.defaults))
		inner := call{n.Name, map[string]string{}, maps.Clone(body.defaults)}
		maps.Copy(inner.attributes, n.Attributes)
		if original.Name == "" {
			inner.label += shortened(n.Type)
		}
		for i, name := range body.inputs {
			inner.names[name] = ""
			if i < len(n.Inputs) {
				inner.names[name] = n.Inputs[i]
			}
		}
		flat = r.inlined(flat, body.nodes, inner, depth+1)
		for i, name := range n.Outputs[:min(len(n.Outputs), len(body.outputs))] {
			if name != "" {
				flat = append(flat, &Node{Name: n.Name, Type: "Identity", Inputs: []string{r.renamed(inner, body.outputs[i])}, Outputs: []string{name}})
			}
		}
	}
	return flat
}

func (r *reader) copied(original *Node, c call, depth int) *Node {
	n := &Node{Name: original.Name, Type: original.Type, Domain: original.Domain, overload: original.overload, Attributes: map[string]*Attribute{}}
	if c.names != nil {
		n.Name = shortened(c.label) + "/" + shortened(n.Name)
	}
	for _, name := range original.Inputs {
		n.Inputs = append(n.Inputs, r.renamed(c, name))
	}
	for _, name := range original.Outputs {
		n.Outputs = append(n.Outputs, r.renamed(c, name))
	}
	for key, a := range original.Attributes {
		if a.reference != "" {
			a = c.attributes[a.reference]
		}
		if a == nil {
			continue
		}
		r.count(1 + len(a.Ints) + len(a.Floats) + len(a.Strings))
		if a.Graph != nil {
			a = &Attribute{Graph: r.copiedGraph(a.Graph, c, depth+1)}
		}
		n.Attributes[key] = a
	}
	r.count(len(n.Inputs) + len(n.Outputs))
	return n
}

func (r *reader) copiedGraph(original *Graph, c call, depth int) *Graph {
	g := &Graph{}
	for _, in := range original.Inputs {
		twin := *in
		twin.Name = r.renamed(c, in.Name)
		g.Inputs = append(g.Inputs, &twin)
	}
	for _, t := range original.Initializers {
		// As a node's attribute, the tensor is shared by all the copies.
		r.countNode()
		if r.err == nil {
			g.Nodes = append(g.Nodes, &Node{Type: "Constant", Outputs: []string{r.renamed(c, t.Name)}, Attributes: map[string]*Attribute{"value": {Tensor: t}}})
		}
	}
	g.Nodes = r.inlined(g.Nodes, original.Nodes, c, depth)
	for _, out := range original.Outputs {
		g.Outputs = append(g.Outputs, &Value{Name: r.renamed(c, out.Name)})
	}
	return g
}
