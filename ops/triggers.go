package ops

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/event"
	"github.com/pulsed/pulsed/pulse"
)

// TriggerRule says when a score fires.
type TriggerRule struct {
	Threshold float32
	// Refractory is the least time, in seconds, between two triggers of one label.
	Refractory float64
}

// Triggers emits a trigger event when a column of [T, labels] rises to the threshold or above,
// unless that is within the refractory time. A score that stays high fires once. NaN counts as low.
func Triggers(base TimeBase, labels []string, rule TriggerRule) pulse.Op {
	labels = slices.Clone(labels)
	return composeDecision("Triggers", base, labels, func(x *pulse.Wire, t timeline) (*pulse.Wire, error) {
		if err := cmp.Or(checkFinite("threshold", float64(rule.Threshold)), checkSeconds("refractory time", rule.Refractory)); err != nil {
			return nil, err
		}
		const wasHigh, quietUntil = 0, 1
		rest := t.covering(rule.Refractory)
		return x.Then(deciding("Triggers", []any{rule, t}, labels, len(labels), 2*len(labels), func(c *pulse.Call, out eventSlots) {
			for label, score := range c.In[0].Floats {
				state, high := c.State[0].Ints[2*label:], score >= rule.Threshold
				if high && state[wasHigh] == 0 && c.Row >= state[quietUntil] {
					state[quietUntil] = c.Row + rest
					out = out.put(event.Slot{Kind: event.Trigger, Label: int64(label), Step: c.Row, Time: t.at(c.Row), Score: score})
				}
				state[wasHigh] = bit[int64](high)
			}
		})), nil
	})
}
