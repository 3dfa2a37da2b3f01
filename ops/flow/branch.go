package flow

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// If gives the results of one branch where a condition, one bool, holds, and else those of the other.
// Both are computed, so they must agree in shape. Neither the values nor the failures of the one that
// is not taken show.
func If(condition *pulse.Wire, then, otherwise func() []*pulse.Wire) ([]*pulse.Wire, error) {
	if err := checkCondition(condition); err != nil {
		return nil, err
	} else if condition.Value != nil && condition.Value.Ints[0] != 0 {
		return then(), nil
	} else if condition.Value != nil {
		return otherwise(), nil
	}
	g, holds := condition.Graph(), condition.Then(tensor.Reshape())
	label := g.Label("")
	g.Label(label)
	inBranch := pulse.Mark(g)
	yes, no := then(), otherwise()
	g.Label(label)
	if g.Err() != nil {
		return nil, g.Err()
	} else if len(yes) != len(no) {
		return nil, fault.New(fault.Malformed, "its branches have %d and %d results", len(yes), len(no))
	}
	return choose(holds, guard(holds, inBranch, yes), guard(holds.Then(tensor.Elementwise("Not")), inBranch, no))
}

func choose(condition *pulse.Wire, yes, no []*pulse.Wire) ([]*pulse.Wire, error) {
	chosen := slices.Clone(yes)
	for i, w := range yes {
		if w.Type != no[i].Type || !slices.EqualFunc(w.Shape, no[i].Shape, pulse.Dim.Equal) {
			return nil, fault.New(fault.NotConstant, "the signal's values decide whether a result is %v or %v, and shapes must be known at load", w.Fact, no[i].Fact)
		} else if w != no[i] {
			chosen[i] = condition.Then(tensor.Where(), w, no[i])
		}
	}
	return chosen, condition.Graph().Err()
}

// guard returns the results, computed so that the new nodes behind them cannot fail unless taken holds.
func guard(taken *pulse.Wire, isNew func(*pulse.Wire) bool, results []*pulse.Wire) []*pulse.Wire {
	g := taken.Graph()
	defer g.Label(g.Label(""))
	copies, varies := map[*pulse.Wire]*pulse.Wire{}, map[*pulse.Wire]bool{}
	var copyOf func(w *pulse.Wire) *pulse.Wire
	copyOf = func(w *pulse.Wire) *pulse.Wire {
		if copies[w] == nil && !isNew(w) {
			copies[w], varies[w] = w, w.Value == nil
		}
		if copies[w] != nil {
			return copies[w]
		}
		n, op, outs := w.Node, w.Node.Op, w.Node.Outputs
		in := make([]*pulse.Wire, len(n.Inputs))
		for i, each := range n.Inputs {
			in[i] = copyOf(each)
			varies[w] = varies[w] || varies[each]
		}
		g.Label(n.Name)
		_, planned := op.(pulsing.Lowerer)
		_, ruled := op.(pulsing.Ruled)
		stepper, steps := op.(pulse.Stepper)
		switch timed := slices.ContainsFunc(slices.Concat(in, outs), isTimed); {
		case picksTimeSteps(n): // Those are proved to be in range, or refused.
		case takesIndices(op) && varies[n.Inputs[1]]:
			in[1] = taken.Then(tensor.Where(), in[1], g.Const(pulse.NewTensor(in[1].Type)))
		case planned || !varies[w]:
		case !timed:
			op, in = guarded{op, len(outs)}, append(in, taken)
		case steps && !ruled:
			op, in = guardedStepper{guarded{op, len(outs)}, stepper}, append(in, taken)
		}
		if !slices.Equal(in, n.Inputs) {
			outs = g.AddAll(op, in...)
		}
		for i, out := range outs {
			copies[n.Outputs[i]], varies[n.Outputs[i]] = out, varies[w]
		}
		return copies[w]
	}
	safe := make([]*pulse.Wire, len(results))
	for i, w := range results {
		safe[i] = copyOf(w)
	}
	return safe
}

func isTimed(w *pulse.Wire) bool { return w.TimeAxis() >= 0 }

// guarded runs an op of which nothing is known, such as a custom one, only if a further input is true.
type guarded struct {
	op      pulse.Op
	outputs int
}

func (g guarded) Name() string             { return g.op.Name() + "If" }
func (g guarded) Outputs() int             { return g.outputs }
func (g guarded) Eval(c *pulse.Call) error { return callIf(c, g.op.Eval) }

// TakesNarrow is safe to claim, since the op has had the same inputs unguarded.
func (guarded) TakesNarrow() {}

func (g guarded) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	all := t.In
	defer func() { t.In = all }()
	t.In = all[:len(all)-1]
	return g.op.Infer(t)
}

type guardedStepper struct {
	guarded
	stepper pulse.Stepper
}

func (g guardedStepper) State(in []pulse.Fact) []*pulse.Tensor {
	return g.stepper.State(in[:len(in)-1])
}
func (g guardedStepper) Step(c *pulse.Call) error { return callIf(c, g.stepper.Step) }

// callIf passes on a call without its last input, or gives zeros if that is false.
func callIf(c *pulse.Call, run func(*pulse.Call) error) error {
	all := c.In
	if all[len(all)-1].Ints[0] == 0 {
		for _, out := range c.Out {
			clear(pulse.MemoryOf(out))
		}
		return nil
	}
	c.In = all[:len(all)-1]
	err := run(c)
	c.In = all
	return err
}
