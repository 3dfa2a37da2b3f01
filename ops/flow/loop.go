package flow

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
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
	// maxUnrolled bounds the steps of a loop that does not run along time.
	maxUnrolled = 1 << 14
	// maxUncertain bounds those of them that the signal may skip, all of which are computed.
	maxUncertain = 256
)

// Build adds the loop to g. It returns the variables after the last step, and each of the steps' rows
// stacked along a new first axis. A loop that takes no step stacks nothing.
func (l Loop) Build(g *pulse.Graph) (final, stacked []*pulse.Wire, err error) {
	if _, fixed := l.Most.Int(); l.Most.Known() && !fixed {
		return l.alongTime(g)
	}
	u := &unrolling{Loop: l, g: g, variables: l.Initial, final: l.Initial, goesOn: l.Starts}
	for g.Err() == nil && (!l.Most.Known() || int64(len(u.rows)) < l.Most.At(0)) {
		if err := checkCondition(u.goesOn); err != nil {
			return nil, nil, err
		}
		fails, followsLength := judge(u.goesOn)
		if fails {
			break
		} else if followsLength {
			return l.alongTime(g)
		}
		if err := u.advance(); err != nil {
			return nil, nil, err
		}
	}
	for _, w := range u.final {
		final = append(final, joinWrites(w))
	}
	return final, stack(g, u.rows), g.Err()
}

// An unrolling adds a loop's steps one by one.
type unrolling struct {
	Loop
	g       *pulse.Graph
	weights sharing
	// variables and goesOn are as the last step left them, and final as the last that counts did.
	variables, final []*pulse.Wire
	goesOn           *pulse.Wire
	rows             [][]*pulse.Wire // of each step
	// running is nil until the signal may have ended the loop, and uncertain counts the steps since.
	running   *pulse.Wire
	uncertain int
}

func (u *unrolling) advance() error {
	if u.goesOn.Value == nil {
		u.running = both(u.running, u.goesOn.Then(tensor.Reshape()))
	}
	if u.running != nil {
		u.uncertain++
	}
	if len(u.rows) == maxUnrolled {
		return fault.New(fault.ModelTooLarge, "it takes more than %d steps, and does not run along time", maxUnrolled)
	} else if u.uncertain > maxUncertain {
		return fault.New(fault.Unbounded, "the signal's values decide when it ends, and it is not limited to %d steps or fewer", maxUncertain)
	}
	inStep := pulse.Mark(u.g)
	step, err := u.take(u.g, u.variables)
	if err != nil {
		return err
	}
	u.weights.share(step, inStep)
	if u.running == nil {
		u.final = step.Next
	} else {
		step, u.final, err = skippable(step, inStep, u.running, u.final)
	}
	u.variables, u.goesOn, u.rows = step.Next, step.GoesOn, append(u.rows, step.Rows)
	return err
}

// take adds one step.
func (l Loop) take(g *pulse.Graph, variables []*pulse.Wire) (Step, error) {
	label := g.Label("")
	g.Label(label)
	step := l.Step(slices.Clone(variables))
	g.Label(label)
	if g.Err() == nil && len(step.Next) != len(variables) {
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
func skippable(step Step, inStep func(*pulse.Wire) bool, running *pulse.Wire, final []*pulse.Wire) (_ Step, after []*pulse.Wire, err error) {
	if len(step.Rows) > 0 {
		return step, nil, fault.New(fault.Unbounded, "the signal's values decide when it ends, and so how many rows it collects")
	}
	safe := guard(running, inStep, append(slices.Clone(step.Next), step.GoesOn))
	step.Next, step.GoesOn = safe[:len(final)], safe[len(final)]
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
