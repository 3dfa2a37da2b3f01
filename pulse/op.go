package pulse

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Op is an operator. It is immutable, and may be used from several goroutines at once.
//
// An op that has several outputs may also have a method Outputs() int, which is asked while its
// inputs' facts are partial. One that has a String method is printed by it, and only the parameters
// that show there go into the model's hash. Only one that has a method TakesNarrow() gets narrow inputs.
type Op interface {
	Name() string
	// Infer returns the facts of the outputs.
	Infer(t *Typing) ([]Fact, error)
	// Eval computes whole outputs from whole inputs.
	Eval(c *Call) error
}

// Stepper is an op that streams: it makes one row of each output from one row of each input.
// All of them have the same length in time, but for constant inputs.
type Stepper interface {
	Op
	// State returns the state with which every stream starts, given the facts of one row of each
	// input. The engine stores it, resets it and puts it into snapshots.
	State(in []Fact) []*Tensor
	// Step computes one row, whose time axis has size 1, and updates c.State. It should not allocate.
	Step(c *Call) error
}

// Call holds the arguments of Eval or Step. The op may keep none of them.
type Call struct {
	// In must be left unchanged. Out has the inferred shapes, and must be written whole.
	In, Out []*Tensor
	// T is the length of the signal, for Eval.
	T int64
	// State, and the index of the row, are for Step.
	State []*Tensor
	Row   int64
}

// Typing holds the arguments of Infer, and collects what the op demands of the signal's length.
type Typing struct {
	// In holds typed facts.
	In []Fact
	// Work may be set to the multiply-adds of a static op, so that folding can be bounded.
	Work float64

	demands []Demand
}

// Demand is a condition on the signal's length, checked when the signal ends.
type Demand struct {
	// Node and Reason say who demands what.
	Node, Reason string
	// Margin is negative for the lengths that are refused.
	Margin Dim

	check interface{ Holds(length int64) bool } // if it is not nil, it refuses lengths too
}

// PlanDemands returns demands as a plan checks them.
func PlanDemands(demands []Demand) []plan.Demand {
	planned := make([]plan.Demand, len(demands))
	for i, d := range demands {
		planned[i] = plan.Demand{Node: d.Node, Reason: d.Reason, Margin: d.Margin, Check: d.check}
	}
	return planned
}

// DemandThat asks that the length meets a condition which has no formula.
func DemandThat(t *Typing, check interface{ Holds(length int64) bool }, reason string) {
	t.demands = append(t.demands, Demand{Reason: reason, check: check})
}

// Demand asks that margin ≥ 0. It fails if no long signal meets that.
func (t *Typing) Demand(margin Dim, reason string) error {
	if least, ok := sym.Least(margin); ok && least >= 0 {
		return nil
	}
	if !sym.Recurs(margin) {
		return fault.New(fault.BadShape, "it needs %s", reason)
	}
	t.demands = append(t.demands, Demand{Reason: reason, Margin: margin})
	return nil
}

// Same asks that two sizes are equal.
func (t *Typing) Same(a, b Dim) error {
	if a == b {
		return nil
	}
	return t.Demand(sym.Abs(a.Sub(b)).Times(-1), "equal sizes, and has "+a.String()+" and "+b.String())
}
