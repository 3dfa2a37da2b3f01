package tflite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
)

// contents is a whole file, whose operators have not been checked.
type contents struct {
	tfliteFile
	// names holds a distinct name for each tensor of the first subgraph.
	names []string
}

func newContents(f tfliteFile) *contents {
	main := f.model.Subgraphs[0]
	c, taken := &contents{f, make([]string, len(main.Tensors))}, map[string]bool{"": true}
	name := func(place int) {
		if c.names[place] != "" {
			return
		}
		// A file may be stripped of its names.
		name := cmp.Or(main.Tensors[place].Name, f.model.InputAliases[place], f.model.OutputAliases[place])
		for taken[name] {
			name = fmt.Sprintf("%s_%d", cmp.Or(name, "tensor"), place)
		}
		c.names[place], taken[name] = name, true
	}
	for _, place := range slices.Concat(main.Inputs, main.Outputs) {
		name(place)
	}
	for place := range main.Tensors {
		name(place)
	}
	return c
}

func (c *contents) namesOf(places []int) (names []string) {
	for _, place := range places {
		if place != schema.Absent {
			names = append(names, c.names[place])
		}
	}
	return names
}

func (c *contents) Topology() importer.Topology {
	main := c.model.Subgraphs[0]
	topology := importer.Topology{Inputs: c.namesOf(main.Inputs), Outputs: c.namesOf(main.Outputs)}
	for _, op := range main.Operators {
		topology.Nodes = append(topology.Nodes, importer.Node{
			Name: labelOf(op), Operator: op.Name, Reads: c.namesOf(op.Inputs), Makes: c.namesOf(op.Outputs),
			Supported: isSupported(op), Measures: op.Name == "SHAPE" || op.Name == "RANK",
		})
	}
	return topology
}

func (c *contents) Tensors() map[string]importer.Port {
	all := map[string]importer.Port{}
	for place, x := range c.model.Subgraphs[0].Tensors {
		port, err := portOf(x)
		port.Name = c.names[place]
		if err == nil {
			all[port.Name] = port
		}
	}
	return all
}

func (c *contents) Cut(part importer.Part) (_ *File, err error) {
	defer fault.Recover(&err)
	f, model := c.tfliteFile, *c.model
	f.model, f.hash, model.Subgraphs = &model, importer.HashOfPart(part, c.hash), slices.Clone(model.Subgraphs)
	if !importer.IsWhole(part) {
		model.Subgraphs[0], err = c.narrowed(part)
	}
	if err != nil {
		return nil, err
	}
	main := model.Subgraphs[0]
	called := reached(&model, main, "")
	if err := checkSupport(called); err != nil {
		return nil, err
	}
	f.inputs, err = c.ports(main.Inputs, model.InputAliases, "input")
	if err != nil {
		return nil, err
	}
	f.outputs, err = c.ports(main.Outputs, model.OutputAliases, "output")
	if err != nil {
		return nil, err
	}
	err = f.findVariables(called)
	if err != nil {
		return nil, err
	}
	return importer.NewFile(&f), nil
}

// narrowed returns what a part needs of the first subgraph.
func (c *contents) narrowed(part importer.Part) (*schema.Subgraph, error) {
	whole, places := c.model.Subgraphs[0], map[string]int{}
	for place, name := range c.names {
		places[name] = place
	}
	own := func(names []string, aliases map[int]string) []string {
		names = slices.Clone(names)
		for place, alias := range aliases {
			if _, isOwn := places[alias]; !isOwn && slices.Contains(names, alias) && place >= 0 && place < len(c.names) {
				names[slices.Index(names, alias)] = c.names[place]
			}
		}
		return names
	}
	selection, err := c.selection(importer.Part{Inputs: own(part.Inputs, c.model.InputAliases), Outputs: own(part.Outputs, c.model.OutputAliases)})
	if err != nil {
		return nil, err
	}
	s := &schema.Subgraph{Tensors: slices.Clone(whole.Tensors)}
	for _, name := range selection.Inputs {
		s.Inputs = append(s.Inputs, places[name])
	}
	for _, name := range selection.Outputs {
		s.Outputs = append(s.Outputs, places[name])
	}
	for _, place := range selection.Nodes {
		// A node that stays for one output must not replace the input that stands for another.
		op := *whole.Operators[place]
		op.Outputs = slices.Clone(op.Outputs)
		for i, output := range op.Outputs {
			if slices.Contains(s.Inputs, output) {
				op.Outputs[i], s.Tensors = len(s.Tensors), append(s.Tensors, s.Tensors[output])
			}
		}
		s.Operators = append(s.Operators, &op)
	}
	return s, nil
}

// selection also keeps the operators that assign the variables which the part uses, though no output reads them.
func (c *contents) selection(part importer.Part) (importer.Selection, error) {
	topology, operators := c.Topology(), c.model.Subgraphs[0].Operators
	s, err := topology.Select(part)
	outputs := s.Outputs
	for kept := 0; err == nil && kept < len(s.Nodes); {
		used := map[string]bool{}
		for _, place := range s.Nodes {
			if op := operators[place]; op.Name == "VAR_HANDLE" {
				used[nameOfVariable(op)] = true
			}
		}
		kept, part.Outputs = len(s.Nodes), slices.Clone(outputs)
		for _, place := range c.assigning(used) {
			effect := fmt.Sprintf("\x00effect %d", place)
			topology.Nodes[place].Makes, part.Outputs = append(c.namesOf(operators[place].Outputs), effect), append(part.Outputs, effect)
		}
		s, err = topology.Select(part)
	}
	s.Outputs = outputs
	return s, err
}

// assigning returns the places of the first subgraph's operators that may assign one of the variables.
func (c *contents) assigning(variables map[string]bool) (places []int) {
	main, handles := c.model.Subgraphs[0], map[int]string{}
	for place, op := range main.Operators {
		assigns := op.Name == "ASSIGN_VARIABLE" && variables[handles[first(op.Inputs, 0)]]
		if op.Name == "VAR_HANDLE" {
			handles[first(op.Outputs, 0)] = nameOfVariable(op)
		} else if op.Name != "ASSIGN_VARIABLE" && len(variables) > 0 {
			inner := reached(c.model, &schema.Subgraph{Operators: []*schema.Operator{op}}, "")
			assigns = slices.ContainsFunc(inner, func(s *schema.Subgraph) bool {
				return slices.ContainsFunc(s.Operators, func(op *schema.Operator) bool { return op.Name == "ASSIGN_VARIABLE" })
			})
		}
		if assigns {
			places = append(places, place)
		}
	}
	return places
}
