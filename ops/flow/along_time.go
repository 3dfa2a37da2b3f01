package flow

import (
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A placeholder stands for a loop's variable at any step. It never stays in a graph.
type placeholder struct{ fact pulse.Fact }

func (placeholder) Name() string                                { return "Variable" }
func (placeholder) ReadsClock() bool                            { return true }
func (p placeholder) Infer(*pulse.Typing) ([]pulse.Fact, error) { return []pulse.Fact{p.fact}, nil }
func (placeholder) Eval(*pulse.Call) error {
	return fault.New(fault.BadGraph, "a loop's variable is used outside it")
}

// IsVariable reports whether a wire stands for a variable of a loop that is being built.
func IsVariable(w *pulse.Wire) bool {
	return w.Node != nil && w.Node.Op.Name() == placeholder{}.Name()
}

// A scanning makes a step model of a loop along time. It copies the nodes that depend on the loop's
// variables. All else stays outside, and the model gets its share of that at each step.
type scanning struct {
	g, model *pulse.Graph
	steps    pulse.Dim
	known    *terms
	// inside holds the wires that depend on a variable, and copies what stands for a wire in the model.
	inside map[*pulse.Wire]bool
	copies map[*pulse.Wire]*pulse.Wire
	// counters holds how much each counter rises in a step, and initial every variable's first value.
	counters map[*pulse.Wire]int64
	initial  map[*pulse.Wire]*pulse.Wire
	// windows holds the first place that the first step sees of each version of a buffer.
	windows map[*pulse.Wire]int

	frames, states []*pulse.Wire // the scan's inputs
	pairs          map[string]string
}

func (l Loop) alongTime(g *pulse.Graph) (final, stacked []*pulse.Wire, err error) {
	s := &scanning{
		g: g, model: pulse.NewGraph(), known: newTerms(), inside: map[*pulse.Wire]bool{}, copies: map[*pulse.Wire]*pulse.Wire{},
		counters: map[*pulse.Wire]int64{}, initial: map[*pulse.Wire]*pulse.Wire{}, windows: map[*pulse.Wire]int{}, pairs: map[string]string{},
	}
	variables := make([]*pulse.Wire, len(l.Initial))
	for i, w := range l.Initial {
		variables[i] = g.Add(placeholder{pulse.Fact{Type: w.Type, Shape: w.Shape}})
		s.inside[variables[i]], s.initial[variables[i]] = true, w
	}
	step, err := l.take(g, variables)
	if err != nil {
		return nil, nil, err
	}
	for i, v := range variables {
		if next := step.Next[i]; next.Type != v.Type || !slices.EqualFunc(next.Shape, v.Shape, pulse.Dim.Equal) {
			return nil, nil, fault.New(fault.Unbounded, "a step turns a variable of %v into %v, so the state has no fixed size", v.Fact, next.Fact)
		}
	}
	s.findCounters(variables, step.Next)
	s.steps, err = s.known.stepsOf(l, step.GoesOn)
	if err != nil {
		return nil, nil, err
	}
	return s.scan(variables, step)
}

// findCounters notes the variables to which each step adds a constant.
func (s *scanning) findCounters(variables, next []*pulse.Wire) {
	alone := newTerms()
	for i, v := range variables {
		if !isOneInteger(v.Fact) {
			continue
		}
		rise, fixed := alone.of(next[i])[0].plus(-1, alone.of(v)[0]).constant()
		if fixed && max(rise, -rise) <= limit.Elements {
			s.counters[v], s.known.lists[v] = rise, []term{s.known.of(s.initial[v])[0].plus(rise, term{ofStep: sym.T()})}
		}
	}
}

// scan builds the step model and runs it. It returns what Build does.
func (s *scanning) scan(variables []*pulse.Wire, step Step) (final, stacked []*pulse.Wire, err error) {
	nodes := s.nodesInside(slices.Concat(step.Next, step.Rows))
	buffers := map[*pulse.Wire]buffer{}
	for i, v := range variables {
		switch _, counts := s.counters[v]; {
		case counts:
		case isTimed(v):
			buffers[v], err = s.known.bufferOf(v, step.Next[i], nodes)
			if err != nil {
				return nil, nil, err
			}
			s.open(v, buffers[v], stateName(i))
		default:
			s.copies[v] = s.state(stateName(i), s.initial[v])
		}
	}
	// Each variable that changes, and then each of the rows, is a result of the model.
	results := slices.Concat(step.Next, step.Rows)
	for i, w := range results {
		var v *pulse.Wire
		if i < len(variables) {
			v = variables[i]
		}
		if s.isCounter(v) {
			results[i] = nil
			continue
		}
		b, isBuffer := buffers[v]
		results[i], err = s.copyOf(w)
		if err != nil {
			return nil, nil, err
		} else if isTimed(w) && !isBuffer {
			return nil, nil, fault.New(fault.Unbounded, "each step gives %v, which is as long as the signal", w.Fact)
		}
		if isBuffer {
			results[i] = s.close(results[i], v.TimeAxis(), b, stateName(i))
		} else if v != nil {
			s.carry(stateName(i), results[i])
		}
		s.model.Output("result "+strconv.Itoa(i), results[i])
	}
	if err := s.run(results); err != nil {
		return nil, nil, err
	}
	for i, v := range variables {
		final = append(final, s.finalOf(v, results[i], buffers))
	}
	return final, results[len(variables):], s.g.Err()
}

func stateName(variable int) string { return "variable" + strconv.Itoa(variable) }

func (s *scanning) isCounter(w *pulse.Wire) bool {
	_, counts := s.counters[w]
	return counts
}

// nodesInside returns the nodes behind some wires that depend on a variable, each after those it reads.
func (s *scanning) nodesInside(from []*pulse.Wire) (nodes []*pulse.Node) {
	var visit func(w *pulse.Wire) bool
	visit = func(w *pulse.Wire) bool {
		if inside, seen := s.inside[w]; seen || w.Node == nil {
			return inside
		}
		inside := false
		for _, in := range w.Node.Inputs {
			inside = visit(in) || inside
		}
		for _, out := range w.Node.Outputs {
			s.inside[out] = inside
		}
		if inside {
			nodes = append(nodes, w.Node)
		}
		return inside
	}
	for _, w := range from {
		visit(w)
	}
	return nodes
}

// run adds the scan to the graph, and puts each of its outputs in the place of the model's result.
func (s *scanning) run(results []*pulse.Wire) error {
	if !slices.ContainsFunc(results, func(w *pulse.Wire) bool { return w != nil }) {
		return nil
	} else if len(s.frames) == 0 {
		s.frame(s.g.Add(tensor.Range(s.steps)))
	}
	if err := s.model.Err(); err != nil {
		return err
	}
	outputs := s.g.AddAll(submodel.Scan(s.model, submodel.Carry{Pairs: s.pairs}), slices.Concat(s.frames, s.states)...)
	for i := 0; i < len(results) && s.g.Err() == nil; i++ {
		if results[i] != nil {
			results[i], outputs = outputs[0], outputs[1:]
		}
	}
	return s.g.Err()
}

// finalOf returns a variable after the last step, given what the model gives for it at each.
func (s *scanning) finalOf(v, each *pulse.Wire, buffers map[*pulse.Wire]buffer) *pulse.Wire {
	initial := s.initial[v]
	if b, isBuffer := buffers[v]; isBuffer {
		return b.filled(initial, each)
	} else if rise := s.counters[v]; rise != 0 {
		total := s.g.Add(tensor.Lengths(s.steps.Times(int(rise)))).Then(tensor.Reshape()).Then(tensor.Cast(v.Type))
		return initial.Then(tensor.Add(), total)
	} else if each == nil {
		return initial
	}
	if fewest, _ := sym.Least(sym.Compose(s.steps, sym.T().Plus(1))); fewest < 1 {
		each = initial.Then(tensor.Unsqueeze(0)).Then(tensor.Concat(0), each)
	}
	return each.Then(tensor.Gather(0), s.g.Const(pulse.Ints([]int64{-1})))
}
