package ops

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/event"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

// TimeBase places the steps of a wire in the graph's input.
//
// The hop follows from the graph, and so does the time of a step: it is that of the input sample
// which brings the step into being. That is the first sample of its hop if frames are padded, and
// the last of its frame if they are full. No time is negative.
type TimeBase struct {
	// Rate is the sample rate of the graph's input: how much T grows in a second.
	Rate float64
	// Offset, in seconds, is added to every time.
	Offset float64
}

// A timeline is a TimeBase for one wire, which has Steps steps per Samples, the first at Origin.
type timeline struct {
	TimeBase
	Steps, Samples, Origin int64
}

func (b TimeBase) timelineOf(length pulse.Dim) (timeline, error) {
	if !inOpenRange(b.Rate, 0, math.Inf(1)) || !isFinite(b.Offset) {
		return timeline{}, badParameter("its time base needs a sample rate above 0 and a finite offset, and has %g and %g", b.Rate, b.Offset)
	}
	if !sym.Grows(length) {
		return timeline{}, badShape("it takes a signal, with time on the first axis")
	}
	t := timeline{TimeBase: b}
	t.Steps, t.Samples = sym.Rate(length)
	// Past its head, the length is free of the effects of the start.
	head, _, _ := sym.Tail(length)
	turns := length.At(head)/t.Steps + 1
	needed, _ := sym.Next(length.Sub(sym.Const(turns*t.Steps+1)), head)
	t.Origin = needed - 1 - turns*t.Samples
	return t, nil
}

// at returns the time of a step, which it computes afresh so that no error builds up.
func (t timeline) at(step int64) float64 {
	return max(0, (float64(step)*float64(t.Samples)/float64(t.Steps)+float64(t.Origin))/t.Rate+t.Offset)
}

func (t timeline) stepsPerSecond() float64 { return t.Rate * float64(t.Steps) / float64(t.Samples) }

// covering returns the fewest steps that last so many seconds, forgiving the rounding of a decimal.
func (t timeline) covering(seconds float64) int64 {
	return int64(min(math.Ceil(seconds*t.stepsPerSecond()*(1-1e-12)), 1<<62))
}

func checkSeconds(what string, seconds float64) error {
	if seconds < 0 || !isFinite(seconds) {
		return badParameter("the %s must be 0 seconds or more, and is %g", what, seconds)
	}
	return nil
}

// composeDecision is compose for an op that takes one score per label in each step, as [T, labels].
func composeDecision(name string, base TimeBase, labels []string, build func(x *pulse.Wire, t timeline) (*pulse.Wire, error)) pulse.Op {
	return composeOnRows(name, func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		if count(row) != len(labels) {
			return nil, badParameter("it needs a label for each of the %d scores in a step, and has %d", count(row), len(labels))
		}
		t, err := base.timelineOf(x.Shape[0])
		if err != nil {
			return nil, err
		}
		return build(reshapeRows(x, len(labels)), t)
	})
}

// withEnd adds a column of ones and then a last row of zeros, so that a step can see the input end.
func withEnd(scores *pulse.Wire) *pulse.Wire {
	return scores.Then(Pad(1, zero, one, PadConstant), scores.Graph().Scalar(1)).Then(Pad(0, zero, one, PadConstant))
}

// splitEnd reads a row of withEnd.
func splitEnd(row []float32) (scores []float32, ended bool) {
	return row[:len(row)-1], row[len(row)-1] == 0
}

// deciding returns an op that emits up to slots events per step. decide is given them all empty.
func deciding(name string, parameters any, labels []string, slots, state int, decide func(c *pulse.Call, out eventSlots)) pulse.Op {
	return &stepwise{
		name: name, parameters: fmt.Sprintf("{%+v, labels %s}", parameters, digest(labels)), state: state,
		row: pulse.Fact{Type: pulse.Events, Shape: pulse.Sizes(slots * event.Width), Labels: labels},
		step: func(c *pulse.Call) {
			clear(c.Out[0].Ints)
			decide(c, c.Out[0].Ints)
		},
	}
}

// digest prints a value, or its hash if it would swamp a graph's text.
func digest(value any) string {
	text := fmt.Sprintf("%#v", value)
	if len(text) > 100 {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	}
	return text
}

// eventSlots is what is left of a row of events.
type eventSlots []int64

// put fills the first slot, and returns the others.
func (s eventSlots) put(e event.Slot) eventSlots {
	if !isFinite(float64(e.Score)) {
		e.Score = float32(math.Copysign(math.MaxFloat32, float64(e.Score))) // JSON has no infinity.
	}
	e.Put(s, 0)
	return s[event.Width:]
}

// all yields the events of a row.
func (s eventSlots) all(yield func(event.Slot) bool) {
	for i := range len(s) / event.Width {
		if e := event.Get(s, i); e.Kind == 0 || !yield(e) {
			return
		}
	}
}

// slotsOf returns the most events in one step of a wire.
func slotsOf(x *pulse.Wire) (int, error) {
	if x.Type != pulse.Events || len(x.Shape) != 2 || len(x.Labels) == 0 {
		return 0, fault.New(fault.BadType, "it takes the events of a decision, and has %v", x.Fact)
	}
	width, _ := x.Shape[1].Int()
	return width / event.Width, nil
}

// MergeEvents joins event wires of one rate. Within a step, events keep the order of the inputs.
func MergeEvents() pulse.Op {
	return &composite{"MergeEvents", 1, math.MaxInt, 1, func(g *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		var labels []string
		var firstLabels []int64
		total, longest := 0, zero
		for _, x := range in {
			slots, err := slotsOf(x)
			if err != nil {
				return nil, err
			}
			if _, _, together := sym.Settled(x.Shape[0].Sub(in[0].Shape[0])); !together {
				return nil, badShape("its inputs differ in rate, with %v and %v steps", in[0].Shape[0], x.Shape[0])
			}
			firstLabels, labels = append(firstLabels, int64(len(labels))), append(labels, x.Labels...)
			total, longest = total+slots, longest.Max(x.Shape[0])
		}
		padded := slices.Clone(in)
		for i, x := range in {
			if !x.Shape[0].Equal(longest) {
				padded[i] = x.Then(Pad(0, zero, longest.Sub(x.Shape[0]), PadConstant))
			}
		}
		return g.AddAll(deciding("MergeEvents", firstLabels, labels, total, 0, func(c *pulse.Call, out eventSlots) {
			for i, x := range c.In {
				for e := range eventSlots(x.Ints).all {
					e.Label += firstLabels[i]
					out = out.put(e)
				}
			}
		}), padded...), nil
	}}
}
