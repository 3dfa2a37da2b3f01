package decision

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
	"github.com/pulsed/pulsed/pulse/sym"
)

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
	if !opkit.IsFinite(float64(e.Score)) {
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

// clampTimes brings the events of a row that lie after a time back to it.
func (s eventSlots) clampTimes(time float64) {
	rest := s
	for e := range s.all {
		e.Time = min(e.Time, time)
		rest = rest.put(e)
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
	return opkit.ComposeMany("MergeEvents", 1, math.MaxInt, 1, func(g *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		var labels []string
		var firstLabels []int64
		total, longest := 0, zero
		for _, x := range in {
			slots, err := slotsOf(x)
			if err != nil {
				return nil, err
			}
			if _, _, together := sym.Settled(x.Shape[0].Sub(in[0].Shape[0])); !together {
				return nil, opkit.BadShape("its inputs differ in rate, with %v and %v steps", in[0].Shape[0], x.Shape[0])
			}
			firstLabels, labels = append(firstLabels, int64(len(labels))), append(labels, x.Labels...)
			total, longest = total+slots, longest.Max(x.Shape[0])
		}
		padded := slices.Clone(in)
		for i, x := range in {
			if !x.Shape[0].Equal(longest) {
				padded[i] = x.Then(tensor.Pad(0, zero, longest.Sub(x.Shape[0]), tensor.PadConstant))
			}
		}
		d := newDecision("MergeEvents", firstLabels, labels, total, 0)
		d.version1 = version1Decision{parameters: fmt.Sprint(firstLabels), slots: func(read int) int { return read }}
		joined := func(read [][]string) []string { return slices.Concat(read...) }
		return g.AddAll(d.readingEvents(joined, func(c *pulse.Call, out eventSlots) {
			for i, x := range c.In {
				for e := range eventSlots(x.Ints).all {
					e.Label += firstLabels[i]
					out = out.put(e)
				}
			}
		}), padded...), nil
	})
}
