package flow

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// A Loop repeats a step while a condition holds. All its wires, the step's too, are of one graph.
type Loop struct {
	// Initial holds the variables. Those that no step changes are best left out, so that they stay constants.
	Initial []*pulse.Wire
	// Most bounds the number of steps, unless it is not Known.
	Most pulse.Dim
	// Starts is one bool, which says whether there is a first step.
	Starts *pulse.Wire
	// Step adds one step to the graph. Either it is called for each step in turn, or its last call is on
	// placeholders, which stand for the variables at any step.
	Step func(variables []*pulse.Wire) Step
}

// A Step is what one step of a loop gives.
type Step struct {
	// Next holds the variables after it, and GoesOn is one bool, which says whether another step follows.
	Next   []*pulse.Wire
	GoesOn *pulse.Wire
	// Rows are collected from every step.
	Rows []*pulse.Wire
}

const (
	// mostUnrolled bounds the steps of a loop that does not run along time.
	mostUnrolled = 1 << 14
	// mostUncertain bounds those of them that the signal may skip, all of which are computed.
	mostUncertain = 256
)

// Build adds the loop to g. It returns the variables after the last step, and each of the steps' rows
// stacked along a new first axis. A loop that takes no step stacks nothing.
func (l Loop) Build(g *pulse.Graph) (final, stacked []*pulse.Wire, err error) {
	if _, fixed := l.Most.Int(); l.Most.Known() && !fixed {
		return l.alongTime(g)
	}
	variables, goesOn := l.Initial, l.Starts
	var rows [][]*pulse.Wire
	var running *pulse.Wire // nil until the signal may have ended the loop
	var uncertain int
	final = slices.Clone(l.Initial)
	for count := 0; g.Err() == nil && (!l.Most.Known() || int64(count) < l.Most.At(0)); count++ {
		if err := checkCondition(goesOn); err != nil {
			return nil, nil, err
		}
		fails, followsLength := judge(goesOn)
		if fails {
			break
		} else if followsLength {
			return l.alongTime(g)
		}
		if goesOn.Value == nil {
			running = both(running, goesOn.Then(tensor.Reshape()))
		}
		if running != nil {
			uncertain++
		}
		if count == mostUnrolled {
			return nil, nil, fault.New(fault.ModelTooLarge, "it takes more than %d steps, and does not run along time", mostUnrolled)
		} else if uncertain > mostUncertain {
			return nil, nil, fault.New(fault.Unbounded, "the signal's values decide when it ends, and it is not limited to %d steps or fewer", mostUncertain)
		}
		step, err := l.take(g, variables)
		if err == nil && running != nil {
			step, final, err = skippable(step, running, variables, final)
		} else {
			final = step.Next
		}
		if err != nil {
			return nil, nil, err
		}
		variables, goesOn, rows = step.Next, step.GoesOn, append(rows, step.Rows)
	}
	final = slices.Clone(final)
	for i, w := range final {
		final[i] = joinWrites(w)
	}
	return final, stack(g, rows), g.Err()
}

// take adds one step.
func (l Loop) take(g *pulse.Graph, variables []*pulse.Wire) (Step, error) {
	label := g.Label("")
	g.Label(label)
	step := l.Step(slices.Clone(variables))
	if g.Label(label); g.Err() == nil && len(step.Next) != len(variables) {
		return step, fault.New(fault.Malformed, "its body takes %d variables and gives %d", len(variables), len(step.Next))
	}
	return step, g.Err()
}

func both(a, b *pulse.Wire) *pulse.Wire {
	if a == nil {
		return b
	}
	return a.Then(tensor.Elementwise("And"), b)
}

// skippable makes a step count only while the loop is running. Later steps go on from its results
// either way, so that counters stay constants.
func skippable(step Step, running *pulse.Wire, before, final []*pulse.Wire) (_ Step, after []*pulse.Wire, err error) {
	if len(step.Rows) > 0 {
		return step, nil, fault.New(fault.Unbounded, "the signal's values decide when it ends, and so how many rows it collects")
	}
	safe := guard(running, append(slices.Clone(before), running), append(slices.Clone(step.Next), step.GoesOn))
	step.Next, step.GoesOn = safe[:len(before)], safe[len(before)]
	after, err = choose(running, step.Next, final)
	return step, after, err
}

// stack joins what each step has collected.
func stack(g *pulse.Graph, steps [][]*pulse.Wire) (stacked []*pulse.Wire) {
	for i := 0; len(steps) > 0 && i < len(steps[0]); i++ {
		parts := make([]*pulse.Wire, len(steps))
		for step, rows := range steps {
			parts[step] = rows[i].Then(tensor.Unsqueeze(0))
		}
		stacked = append(stacked, g.Add(tensor.Concat(0), parts...))
	}
	return stacked
}

// joinWrites replaces a chain of writes at constant places with one. Otherwise an unrolled loop that
// fills a buffer would plan the whole buffer once for each step.
func joinWrites(w *pulse.Wire) *pulse.Wire {
	var chain []*pulse.Node
	for at := w; at.Node != nil && at.TimeAxis() < 0 && isPlainWrite(at.Node) && at.Node.Op.Name() == w.Node.Op.Name(); at = at.Node.Inputs[0] {
		if p, isPut := at.Node.Op.(put); isPut && p != w.Node.Op {
			break
		}
		chain = append(chain, at.Node)
	}
	if len(chain) < 2 {
		return w
	}
	slices.Reverse(chain)
	g, buffer, shape := w.Graph(), chain[0].Inputs[0], opkit.StaticShape(w)
	var places, rows []*pulse.Wire
	if p, isPut := w.Node.Op.(put); isPut {
		// Each place takes its last write, or else stays as it was.
		axis := opkit.FromFront(p.axis, len(shape))
		sources, end := pulse.NewTensor(pulse.Int64, shape[axis]), shape[axis]
		for i := range sources.Ints {
			sources.Ints[i] = int64(i)
		}
		for _, n := range chain {
			count := opkit.StaticShape(n.Inputs[2])[axis]
			start, err := placeOf(n.Inputs[1].Value.Ints[0], count, shape[axis])
			if err != nil {
				return w
			}
			for i := range count {
				sources.Ints[start+i] = int64(end + i)
			}
			rows, end = append(rows, n.Inputs[2]), end+count
		}
		return buffer.Then(tensor.Concat(axis), rows...).Then(tensor.Gather(axis), g.Const(sources))
	}
	depth, _ := tensor.IndexDepth(w.Node.Inputs[1].Fact)
	for _, n := range chain {
		if own, _ := tensor.IndexDepth(n.Inputs[1].Fact); own != depth {
			return w
		}
		places = append(places, n.Inputs[1].Then(tensor.Cast(pulse.Int64)).Then(tensor.ReshapeTo(pulse.Unknown, depth)))
		rows = append(rows, n.Inputs[2].Then(tensor.ReshapeTo(append([]int{pulse.Unknown}, shape[depth:]...)...)))
	}
	return buffer.Then(w.Node.Op, g.Add(tensor.Concat(0), places...), g.Add(tensor.Concat(0), rows...))
}

func isPlainWrite(n *pulse.Node) bool {
	scatter, isScatter := n.Op.(*tensor.ScatterNDOp)
	_, isPut := n.Op.(put)
	return (isPut || isScatter && scatter.Combine == "") && n.Inputs[1].Value != nil
}
