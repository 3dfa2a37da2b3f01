package onnx

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A looping imports a Loop or a Scan, both of which are a flow.Loop whose first variable counts the steps.
type looping struct {
	*node
	body      *format.Graph
	variables []*loopVariable
	// collected is how many of the body's last outputs are stacked.
	collected int
	// step imports the body for one step. It returns whether another follows, the variables, and what is collected.
	step func(count *pulse.Wire, variables []*value) (goesOn *pulse.Wire, results []*value)

	// values keeps what is known of the variables' wires, such as their formulas.
	values map[*pulse.Wire]*value
	// uncertain is set once the signal may have ended the loop.
	uncertain bool
	// rows holds what the latest step has collected.
	rows []*value
}

// A role says how a loop's variable is imported.
type role int

const (
	changing  role = iota // a variable of the flow.Loop
	invariant             // the body gives it back as it came
	growing               // the body only joins something to its end, which is collected
	sequence              // a list of tensors
)

type loopVariable struct {
	role    role
	initial *value
	// axis is where a growing variable grows.
	axis int
	// latest is a sequence after the last step that was imported. If the body reads its last item, that is a variable too.
	latest    *value
	keepsLast bool
}

func (n *node) loop() []*value {
	if len(n.values) < 2 {
		n.fail(fault.Malformed, "it needs at least two inputs")
	}
	l := n.newLooping(n.values[2:], 2, 1)
	most, starts := sym.Unknown(), n.g.Const(&pulse.Tensor{Type: pulse.Bool, Ints: []int64{1}})
	// The count and the condition are scalars or lists of one, as the body declares them.
	asDeclared := func(input int, w *pulse.Wire) *value {
		return &value{Wire: n.reshape(w, slices.Repeat([]pulse.Dim{one}, len(l.body.Inputs[input].Sizes))...)}
	}
	running := asDeclared(1, starts)
	if n.has(0) {
		if bound := listing(n, n.sizes(0, ""), 1)[0]; openEnded(bound) != sym.Const(tensor.End) {
			most = bound.Max(zero)
		}
	}
	if n.has(1) {
		starts = n.in(1)
	}
	// As in onnxruntime, the body's condition counts even if the node has none.
	l.step = func(count *pulse.Wire, variables []*value) (*pulse.Wire, []*value) {
		results := n.call(l.body, append([]*value{asDeclared(0, count), running}, variables...)...)
		return n.tensorOf(results[0]), results[1:]
	}
	return l.build(most, starts)
}

func (n *node) scan() []*value {
	count := n.int("num_scan_inputs", 0)
	if count < 1 || count > len(n.values) {
		n.fail(fault.Malformed, "it scans %d of its %d inputs", count, len(n.values))
	}
	states := len(n.values) - count
	l := n.newLooping(n.values[:states], 0, 0)
	axes, backward := n.listOr("scan_input_axes", count, 0), n.listOr("scan_input_directions", count, 0)
	var steps pulse.Dim
	scanned := make([]*pulse.Wire, count)
	for i := range scanned {
		axes[i] = n.axis(axes[i], n.rank(states+i))
		scanned[i] = n.reversedIf(backward[i] != 0, n.in(states+i), axes[i])
		if i == 0 {
			steps = scanned[0].Shape[axes[0]]
		}
		n.add(tensor.Require(sym.Abs(steps.Sub(scanned[i].Shape[axes[i]])).Times(-1), "inputs of one length"))
	}
	always := n.g.Const(&pulse.Tensor{Type: pulse.Bool, Ints: []int64{1}})
	l.step = func(count *pulse.Wire, inputs []*value) (*pulse.Wire, []*value) {
		for i, x := range scanned {
			inputs = append(inputs, &value{Wire: n.add(tensor.Gather(axes[i]), x, count), element: n.values[states+i].element})
		}
		return always, n.call(l.body, inputs...)
	}
	results := l.build(steps, always)
	places, reversed := n.listOr("scan_output_axes", l.collected, 0), n.listOr("scan_output_directions", l.collected, 0)
	for i, v := range results[states:] {
		v.Wire = n.add(tensor.MoveAxis(0, places[i]), n.reversedIf(reversed[i] != 0, v.Wire, 0))
	}
	return results
}

func (n *node) reversedIf(reversed bool, w *pulse.Wire, axis int) *pulse.Wire {
	if !reversed {
		return w
	}
	return n.add(tensor.Slice(axis, -1, -tensor.End, -1), w)
}

func (n *node) tensorOf(v *value) *pulse.Wire {
	if v.Wire == nil {
		n.fail(fault.Unsupported, "its body gives a sequence where a tensor is needed")
	}
	return v.rounded()
}

// newLooping finds the roles of the variables, which follow so many other inputs and outputs of the body.
func (n *node) newLooping(initial []*value, inputsBefore, outputsBefore int) *looping {
	body := n.subgraph("body")
	l := &looping{node: n, body: body, collected: len(body.Outputs) - outputsBefore - len(initial), values: map[*pulse.Wire]*value{}}
	if l.collected < 0 || len(body.Inputs) < inputsBefore+len(initial) || slices.Contains(initial, nil) {
		n.fail(fault.Malformed, "its body does not take and give each of its %d variables", len(initial))
	}
	users, makers := map[string][]*format.Node{}, map[string]*format.Node{}
	eachName(body, func(name string, user *format.Node) { users[name] = append(users[name], user) })
	origins := map[string]string{}
	origin := func(name string) string { return cmp.Or(origins[name], name) }
	for _, each := range body.Nodes {
		makers[first(each.Outputs, "")] = each
		if qualified(each) == "Identity" {
			origins[first(each.Outputs, "")] = origin(first(each.Inputs, ""))
		}
	}
	for i, v := range initial {
		in, out := body.Inputs[inputsBefore+i].Name, origin(body.Outputs[outputsBefore+i].Name)
		variable := &loopVariable{initial: v}
		switch maker := makers[out]; {
		case in == out:
			variable.role = invariant
		case v.Wire == nil:
			variable.role = sequence
			variable.keepsLast = len(v.items) > 0 && slices.ContainsFunc(users[in], func(user *format.Node) bool { return user != nil && user.Type == "SequenceAt" })
		case maker != nil && qualified(maker) == "Concat" && first(maker.Inputs, "") == in && len(users[in]) == 1 && onlyReturned(out, users):
			variable.role, variable.axis = growing, n.axis((&node{Node: maker}).int("axis", 1), len(v.Shape))
		}
		l.variables = append(l.variables, variable)
	}
	return l
}

// onlyReturned reports whether a value's one use is as an output of its graph.
func onlyReturned(name string, users map[string][]*format.Node) bool {
	for range len(users) {
		if len(users[name]) != 1 {
			return false
		} else if user := users[name][0]; user == nil || qualified(user) != "Identity" {
			return user == nil
		}
		name = first(users[name][0].Outputs, "")
	}
	return false
}

// build returns the variables after the last step, and then what the steps have collected.
func (l *looping) build(most pulse.Dim, starts *pulse.Wire) (results []*value) {
	loop := flow.Loop{Initial: []*pulse.Wire{l.integer(0)}, Most: most, Starts: starts, Step: l.take}
	for _, v := range l.variables {
		v.latest = v.initial
		if v.role == changing {
			loop.Initial = append(loop.Initial, l.remember(v.initial))
		} else if v.keepsLast {
			loop.Initial = append(loop.Initial, v.initial.items[len(v.initial.items)-1])
		}
	}
	l.uncertain = starts.Value == nil
	final, stacked, err := loop.Build(l.g)
	l.failOn(err)
	final = final[1:]
	for _, v := range l.variables {
		result := v.latest
		switch {
		case v.role == changing:
			result = l.recall(final[0], v.initial)
		case v.role == growing && stacked != nil:
			result = &value{Wire: l.joined(v.axis, v.initial.Wire, flow.JoinSteps(stacked[0], v.axis)), element: v.initial.element}
			stacked = stacked[1:]
		case v.role == sequence && v.latest.open != nil && v.latest.open.of == v:
			result = l.appended(v.initial, flow.JoinSteps(stacked[0], 0))
			stacked = stacked[1:]
		}
		results = append(results, result)
		if v.role == changing || v.keepsLast {
			final = final[1:]
		}
	}
	for i := range l.collected {
		if l.rows == nil {
			results = append(results, l.nothingCollected(i))
		} else {
			results = append(results, &value{Wire: stacked[i], element: element{code: l.rows[i].code}})
		}
	}
	return results
}

// nothingCollected returns an output of a loop that takes no step, in the shape that the body declares.
func (l *looping) nothingCollected(i int) *value {
	declared := l.body.Outputs[len(l.body.Outputs)-l.collected+i]
	shape := []pulse.Dim{zero}
	for _, size := range declared.Sizes {
		shape = append(shape, sym.Const(clamp(max(size, 0))))
	}
	return &value{Wire: l.cast(l.zeros(shape...), cmp.Or(storages[declared.Type].loadsAs, pulse.Float32))}
}

func (l *looping) remember(v *value) *pulse.Wire {
	w := l.tensorOf(v)
	if w == v.Wire {
		l.values[w] = v
	}
	return w
}

func (l *looping) recall(w *pulse.Wire, initial *value) *value {
	return cmp.Or(l.values[w], &value{Wire: w, element: element{code: initial.code}})
}

// take imports one step.
func (l *looping) take(wires []*pulse.Wire) flow.Step {
	count, anyStep := wires[0], wires[0].Value == nil
	eachNode(l.body, func(*format.Node) { l.spend(1) })
	l.spend(1)
	if !anyStep && count.Value.Ints[0] == 1 {
		l.checkFreedAxis()
	}
	inputs, rest := make([]*value, len(l.variables)), wires[1:]
	for i, v := range l.variables {
		inputs[i] = v.latest
		switch {
		case v.role == changing:
			inputs[i] = l.recall(rest[0], v.initial)
		case v.role == growing:
			shape := slices.Clone(v.initial.Shape)
			shape[v.axis] = zero
			inputs[i] = &value{Wire: l.cast(l.zeros(shape...), v.initial.Type), element: v.initial.element}
		case v.role == sequence && anyStep:
			inputs[i] = (&value{items: []*pulse.Wire{}, element: v.initial.element, open: &openList{of: v}})
			if v.keepsLast {
				inputs[i].open.last = rest[0]
			}
		case v.role == sequence && l.uncertain:
			l.fail(fault.NotConstant, "the signal's values decide when it ends, and so how long a sequence gets")
		}
		if v.role == changing || v.keepsLast {
			rest = rest[1:]
		}
	}
	goesOn, results := l.step(count, inputs)
	step := flow.Step{Next: []*pulse.Wire{l.apply("Add", count, l.integer(1))}, GoesOn: goesOn}
	for i, v := range l.variables {
		switch v.role {
		case changing:
			step.Next = append(step.Next, l.remember(results[i]))
		case growing:
			step.Rows = append(step.Rows, l.tensorOf(results[i]))
		case sequence:
			l.takeList(&step, v, results[i], anyStep)
		}
	}
	l.rows, l.uncertain = results[len(l.variables):], l.uncertain || goesOn.Value == nil
	for _, row := range l.rows {
		step.Rows = append(step.Rows, l.tensorOf(row))
	}
	return step
}

// checkFreedAxis refuses a fixed count of steps along an axis that an option has made time. The count is
// the length that the model was exported with, and a stream would lose all steps past it.
func (l *looping) checkFreedAxis() {
	isVariable := func(name string) bool {
		return slices.ContainsFunc(l.body.Inputs, func(in *format.Value) bool { return in.Name == name })
	}
	for _, inner := range l.body.Nodes {
		if len(l.opts.Axes) == 0 || inner.Type != "Gather" || len(inner.Inputs) != 2 || !isVariable(inner.Inputs[1]) {
			continue
		}
		x, axis := l.outerWire(inner.Inputs[0]), (&node{Node: inner}).int("axis", 0)
		if x != nil && x.TimeAxis() >= 0 && x.TimeAxis() == opkit.FromFront(axis, len(x.Shape)) {
			l.fail(fault.NoRule, "it takes a fixed number of steps along time; export the model with a free length, "+
				"or run it on windows of its own length, with --window N --hop H")
		}
	}
}

// takeList notes a sequence as a step leaves it. Along time, what the step has appended is collected.
func (l *looping) takeList(step *flow.Step, v *loopVariable, list *value, anyStep bool) {
	if list.Wire != nil || anyStep && (list.open == nil || list.open.of != v || len(list.items) == 0) {
		l.fail(fault.Unsupported, "it runs along time, so each step must append to a sequence that is its variable")
	}
	v.latest = list
	if anyStep {
		step.Rows = append(step.Rows, l.stackItems(list.items))
	}
	if v.keepsLast && anyStep {
		step.Next = append(step.Next, list.items[len(list.items)-1])
	} else if v.keepsLast {
		step.Next = append(step.Next, v.initial.items[len(v.initial.items)-1])
	}
}
