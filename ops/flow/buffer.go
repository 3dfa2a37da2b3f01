package flow

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// A buffer is a loop's variable with a time axis, of which each step writes the next few places. A step
// sees only a window of it: the places that it may write, after those that it reads from earlier steps.
type buffer struct {
	// first is the first place that the first step writes.
	first         int
	before, count int
}

// bufferOf proves that the nodes use a variable as a buffer, and give next from it.
func (known *terms) bufferOf(variable, next *pulse.Wire, nodes []*pulse.Node) (b buffer, err error) {
	// The variable's versions, each with its axes in the variable's terms.
	orders := map[*pulse.Wire][]int{variable: opkit.Iota(len(variable.Shape))}
	var users []*pulse.Node
	for _, n := range nodes {
		if len(n.Inputs) == 0 || orders[n.Inputs[0]] == nil {
			continue
		}
		order := orders[n.Inputs[0]]
		if transpose, ok := n.Op.(tensor.TransposeOp); ok {
			for _, axis := range transpose.Order {
				orders[n.Outputs[0]] = append(orders[n.Outputs[0]], order[axis])
			}
			continue
		} else if writes(n.Op) {
			orders[n.Outputs[0]] = order
		}
		users = append(users, n)
	}
	if !slices.Equal(orders[next], orders[variable]) {
		return b, fault.New(fault.Unbounded, "each step computes a variable of %v anew, which is as long as the signal", variable.Fact)
	}
	accesses := make([]access, len(users))
	b.first = math.MaxInt32
	for i, n := range users {
		accesses[i], err = known.accessOf(n)
		if err != nil {
			return b, err
		}
		slope, even := slopeOf(accesses[i].first)
		if !even || slope < 1 || (i > 0 && slope != int64(b.count)) || max(slope, accesses[i].first.At(0)) > limit.Elements {
			return b, refusal(n, "does not move evenly through the loop's buffer")
		}
		b.count = int(slope)
		if writes(n.Op) {
			b.first = min(b.first, int(accesses[i].first.At(0)))
		}
	}
	if b.first == math.MaxInt32 {
		return b, fault.New(fault.Unsupported, "it has a variable of %v that it never writes", variable.Fact)
	}
	for i, a := range accesses {
		start := int(a.first.At(0))
		b.before = max(b.before, b.first-start)
		if start+a.span > b.first+b.count {
			return b, refusal(users[i], "uses places of the loop's buffer that a later step writes")
		}
	}
	return b, nil
}

// filled returns the whole buffer, given what it began as and the places that each step has written.
func (b buffer) filled(initial, written *pulse.Wire) *pulse.Wire {
	axis := initial.TimeAxis()
	size, end := initial.Shape[axis], written.Shape[0].Times(b.count).Plus(b.first)
	parts := opkit.Wires(JoinSteps(written, axis))
	if b.first > 0 {
		parts = slices.Insert(parts, 0, initial.Then(tensor.Slice(axis, 0, b.first, 1)))
	}
	if left := size.Sub(end).Max(zero); !left.Equal(zero) {
		parts = append(parts, initial.Then(tensor.SliceBetween(axis, end, size, 1)))
	}
	if len(parts) == 1 {
		return parts[0]
	}
	// The cut only restores the length's own form: the parts add up to it wherever the loop runs at all.
	return initial.Graph().Add(tensor.Concat(axis), parts...).Then(tensor.SliceBetween(axis, zero, size, 1))
}

// JoinSteps lays what a loop has stacked end to end, along an axis of one step's rows.
func JoinSteps(stacked *pulse.Wire, axis int) *pulse.Wire {
	row := stacked.Shape[1:]
	return stacked.Then(tensor.MoveAxis(0, axis)).Then(tensor.Reshape(opkit.ReplaceAxis(row, axis, row[axis].Mul(stacked.Shape[0]))...))
}
