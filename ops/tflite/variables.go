package tflite

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
)

// A file has two kinds of variable. A resource variable has a name, and operators of its own that read
// and assign it. A variable tensor is an input of a recurrent operator, which changes it in place.

func nameOfVariable(handle *schema.Operator) string {
	name := handle.Options.Texts["shared_name"]
	if container := handle.Options.Texts["container"]; container != "" {
		name = container + "/" + name
	}
	return "variable " + name
}

func (s *scope) nameOfState(place int) string { return s.stateNames[s.Tensors[place]] }

// Variables returns the initial values of the variables that a call changes.
func (f *tfliteFile) Variables() map[string]*pulse.Tensor { return maps.Clone(f.variables) }

// findVariables runs the initialisers. Variables that nothing else assigns are as good as constants.
func (f *tfliteFile) findVariables(called []*schema.Subgraph) (err error) {
	t := f.newTarget(Options{})
	defer t.finish(&err)
	f.variables, f.settings, f.stateNames = map[string]*pulse.Tensor{}, map[string]*pulse.Tensor{}, map[*schema.Tensor]string{}
	for _, subgraph := range called {
		t.addVariableTensors(subgraph)
	}
	main := &scope{target: t, Subgraph: f.model.Subgraphs[0]}
	for _, op := range main.Operators {
		if op.Name == "CALL_ONCE" {
			(&node{scope: main, op: op, label: labelOf(op)}).callSubgraph("init_subgraph_index", nil)
		}
	}
	assigned := f.assignedIn(main.Subgraph)
	for name, w := range t.state {
		switch {
		case w.Value == nil:
			t.refuse(fault.New(fault.NotConstant, "the first value of %s is not a constant", name))
		case assigned(name):
			f.variables[name] = w.Value
		default:
			f.settings[name] = w.Value
		}
	}
	return nil
}

// addVariableTensors starts each at 0. As in LiteRT, only int8 takes the zero point for that.
func (t *target) addVariableTensors(subgraph *schema.Subgraph) {
	for _, op := range subgraph.Operators {
		for _, place := range op.Inputs {
			if place == schema.Absent || !subgraph.Tensors[place].Variable || t.stateNames[subgraph.Tensors[place]] != "" {
				continue
			}
			x := subgraph.Tensors[place]
			initial, err := t.firstState(x)
			if err != nil {
				t.refuse(fault.Wrap(err, fault.Malformed, "variable %q", x.Name))
			}
			t.stateNames[x] = fmt.Sprintf("state %d", len(t.stateNames))
			t.state[t.stateNames[x]] = t.g.Const(initial)
		}
	}
}

func (t *target) firstState(x *schema.Tensor) (*pulse.Tensor, error) {
	if wireTypes[x.Type] == 0 {
		return nil, fault.New(fault.Unsupported, "it is %v, which is not supported", x.Type)
	}
	elements, err := checkShape(x.Shape)
	if err != nil {
		return nil, err
	} else if int64(elements)*int64(wireTypes[x.Type].Size()) > limit.StateBytes {
		return nil, fault.New(fault.TensorTooLarge, "its shape %v is past the limit of %d MiB for a stream's state", x.Shape, limit.StateBytes>>20)
	}
	initial, err := t.allocate(wireTypes[x.Type], x.Shape...)
	for i := 0; err == nil && x.Type == schema.Int8 && i < len(initial.Bytes); i++ {
		initial.SetInt(i, first(x.Zeros, 0))
	}
	return initial, err
}

// assignedIn returns a test of whether a call of a subgraph may change a variable.
func (f *tfliteFile) assignedIn(subgraph *schema.Subgraph) func(variable string) bool {
	names, anyOther := map[string]bool{}, false
	for _, s := range reached(f.model, subgraph, "init_subgraph_index") {
		handles := map[int]string{}
		for _, op := range s.Operators {
			if op.Name == "VAR_HANDLE" && len(op.Outputs) > 0 {
				handles[op.Outputs[0]] = nameOfVariable(op)
			} else if op.Name == "ASSIGN_VARIABLE" && len(op.Inputs) > 0 {
				// A handle that comes as an argument may be any.
				name, own := handles[op.Inputs[0]]
				names[name], anyOther = true, anyOther || !own
			}
			for _, place := range op.Inputs {
				if place != schema.Absent && s.Tensors[place].Variable {
					names[f.stateNames[s.Tensors[place]]] = true
				}
			}
		}
	}
	return func(variable string) bool { return anyOther || names[variable] }
}

// changedBy returns the variables that have a value by now, and that the subgraphs which options name may change.
func (n *node) changedBy(options ...string) (names []string) {
	for _, option := range options {
		subgraph := n.subgraph(option)
		if n.assigns[subgraph] == nil {
			n.assigns[subgraph] = n.assignedIn(subgraph)
		}
		for name := range n.state {
			if n.assigns[subgraph](name) && n.settings[name] == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (n *node) handle() string {
	if n.value(0).variable == "" {
		n.fail(fault.Malformed, "its input 0 is no variable")
	}
	return n.values[0].variable
}

func importReadVariable(n *node) []*value {
	w := n.state[n.handle()]
	if w == nil {
		n.fail(fault.Malformed, "it reads %s, which nothing has given a value; convert the model with its initialiser", n.handle())
	}
	return []*value{{Wire: w}}
}

func importAssignVariable(n *node) []*value {
	n.state[n.handle()] = n.in(1)
	return nil
}

// update gives a new value to the variable tensor that is an input.
func (n *node) update(input int, w *pulse.Wire) {
	if !n.tensor(input).Variable {
		n.fail(fault.Malformed, "its input %d must be a variable", input)
	}
	n.state[n.nameOfState(n.op.Inputs[input])] = n.reshape(w, n.in(input).Shape...)
}
