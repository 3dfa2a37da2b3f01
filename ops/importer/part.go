package importer

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Part names the tensors at which a model is cut. The zero value is the whole model.
type Part struct {
	// Inputs become the first inputs, in place of what computes them. Those of the model's own that
	// are still needed follow.
	Inputs []string
	// Outputs replace the model's. With none, those stay that are computed from Inputs.
	Outputs []string
}

// IsWhole reports whether nothing is cut.
func IsWhole(p Part) bool { return len(p.Inputs)+len(p.Outputs) == 0 }

// KeepingState returns a part with the outputs that are state among its own.
func KeepingState(p Part, carry map[string]string) Part {
	for _, state := range slices.Sorted(maps.Keys(carry)) {
		if len(p.Outputs) > 0 && !slices.Contains(p.Outputs, state) {
			p.Outputs = append(slices.Clip(p.Outputs), state)
		}
	}
	return p
}

// HashOfPart returns the hash of a part, from that of its file.
func HashOfPart(p Part, file [32]byte) [32]byte {
	if IsWhole(p) {
		return file
	}
	return sha256.Sum256(fmt.Appendf(file[:], "%q%q", p.Inputs, p.Outputs))
}

// Contents is a model that has been read, whether or not its operators are supported.
type Contents interface {
	Topology() Topology
	// Tensors returns the type and shape of each tensor of which they can be told.
	Tensors() map[string]Port
	// Cut returns a part of the model, all of whose operators must be supported.
	Cut(Part) (*File, error)
}

// Topology says which tensors a model's nodes read and make. Each node follows those that it reads.
type Topology struct {
	Inputs, Outputs []string
	Nodes           []Node
}

// Node is one of a Topology.
type Node struct {
	Name, Operator string
	Reads, Makes   []string
	Supported      bool
	// Measures is set if it reads only the shapes of tensors.
	Measures bool
}

// Selection is what a part needs of a Topology.
type Selection struct {
	Inputs, Outputs []string
	// Nodes holds places in the topology, in order.
	Nodes []int
}

// Select finds what a part needs, and refuses names that the model lacks.
func (t Topology) Select(part Part) (Selection, error) {
	if err := t.checkNames(part); err != nil {
		return Selection{}, err
	}
	s := Selection{Inputs: slices.Clone(part.Inputs), Outputs: part.Outputs}
	if len(s.Outputs) == 0 {
		reached := t.computedFrom(part.Inputs, true)
		s.Outputs = slices.DeleteFunc(slices.Clone(t.Outputs), func(name string) bool { return !reached[name] })
	}
	needed, given := setOf(s.Outputs), setOf(part.Inputs)
	for i, n := range slices.Backward(t.Nodes) {
		if slices.ContainsFunc(n.Makes, func(name string) bool { return needed[name] && !given[name] }) {
			maps.Copy(needed, setOf(n.Reads))
			s.Nodes = append(s.Nodes, i)
		}
	}
	slices.Reverse(s.Nodes)
	for _, name := range part.Inputs {
		if !needed[name] {
			return s, fault.New(fault.BadOption, "no output of the part is computed from %q; cut at an earlier tensor, or name an output after it", name)
		}
	}
	for _, name := range t.Inputs {
		if needed[name] && !given[name] {
			s.Inputs = append(s.Inputs, name)
		}
	}
	if len(s.Inputs) == 0 {
		return s, fault.New(fault.BadOption, "the outputs %q are constants, which no input changes", s.Outputs)
	}
	return s, nil
}

func setOf(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		if name != "" {
			set[name] = true
		}
	}
	return set
}

// computedFrom returns some tensors with all that follow from their values or, if asked, from their shapes.
func (t Topology) computedFrom(names []string, orShapes bool) map[string]bool {
	reached := setOf(names)
	for _, n := range t.Nodes {
		if (orShapes || !n.Measures) && slices.ContainsFunc(n.Reads, func(name string) bool { return reached[name] }) {
			maps.Copy(reached, setOf(n.Makes))
		}
	}
	return reached
}

func (t Topology) checkNames(part Part) error {
	known := setOf(t.Inputs)
	for _, n := range t.Nodes {
		maps.Copy(known, setOf(n.Makes))
	}
	for _, names := range [][]string{part.Inputs, part.Outputs} {
		for i, name := range names {
			if slices.Contains(names[:i], name) {
				return fault.New(fault.BadOption, "the cut names %q twice", name)
			} else if !known[name] {
				return t.unknown(name)
			}
		}
	}
	return nil
}

func (t Topology) unknown(name string) error {
	const shown = 5
	signals := t.computedFrom(t.Inputs, false)
	for _, n := range t.Nodes {
		if n.Name == name && name != "" {
			reads := slices.DeleteFunc(slices.Clone(n.Reads), func(name string) bool { return !signals[name] })
			return fault.New(fault.UnknownName, "%q is a node, and a model is cut at tensors; it reads %q and makes %q", name, reads, n.Makes)
		}
	}
	nearest := fault.Nearest(name, slices.Collect(maps.Keys(signals)))
	return fault.New(fault.UnknownName, "the model computes no tensor %q; the nearest are %q, and `pulse inspect --tensors` lists all", name, nearest[:min(shown, len(nearest))])
}

// Tensor is a place at which a model can be cut.
type Tensor struct {
	Port
	// Maker is nil for an input.
	Maker *Node
	// Splits is set if all that the outputs need of the inputs passes through this tensor.
	Splits bool
}

// List returns the tensors that follow from the values of a model's inputs, in the order in which they are computed.
func List(c Contents) (list []Tensor) {
	topology, ports := c.Topology(), c.Tensors()
	signals, splits := topology.computedFrom(topology.Inputs, false), topology.splits()
	add := func(names []string, maker *Node) {
		for _, name := range names {
			if port := ports[name]; signals[name] {
				port.Name = name
				list = append(list, Tensor{port, maker, splits[name]})
			}
		}
	}
	add(topology.Inputs, nil)
	for i, n := range topology.Nodes {
		add(n.Makes, &topology.Nodes[i])
	}
	return list
}

// splits walks back from the outputs, and notes each tensor that is at some point the only one still to be computed.
func (t Topology) splits() map[string]bool {
	varies, needed, found := t.computedFrom(t.Inputs, true), map[string]bool{}, map[string]bool{}
	need := func(names []string) {
		for _, name := range names {
			if varies[name] {
				needed[name] = true
			}
		}
		if len(needed) == 1 {
			maps.Copy(found, needed)
		}
	}
	need(t.Outputs)
	for _, n := range slices.Backward(t.Nodes) {
		before := len(needed)
		for _, name := range n.Makes {
			delete(needed, name)
		}
		if len(needed) < before {
			need(n.Reads)
		}
	}
	return found
}

// PlainFact returns an input's fact for one signal of the length T, unless its shape leaves more open than that.
func PlainFact(in Port) (fact pulse.Fact, clear bool) {
	axes := timeAxes(in)
	if in.Type == 0 || in.Shape == nil || len(axes) > 1 {
		return fact, false
	}
	fact = pulse.Fact{Type: in.Type, Shape: OpenAsOne(in.Shape)}
	for _, axis := range axes {
		rate, _ := rateOf(in, axis)
		fact.Shape[axis] = sym.T().Times(rate)
	}
	return fact, true
}

// Clock returns the unit in which the first input with a time axis names its length, or "".
func Clock(inputs []Port) string {
	for _, in := range inputs {
		if axes := timeAxes(in); len(axes) == 1 {
			_, unit := rateOf(in, axes[0])
			return unit
		}
	}
	return ""
}
