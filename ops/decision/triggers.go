package decision

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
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
	own := triggerSettings{commonSettings{slices.Clone(labels), base.Offset}, rule.Threshold, rule.Refractory}
	return composeDecision("Triggers", base, own.Labels, func(x *pulse.Wire, t timeline) (*pulse.Wire, error) {
		n := len(own.Labels)
		d := newDecision("Triggers", t.Rate, own.Labels, n, 2*n)
		d.version1 = version1Triggers(rule, t, n)
		return decideOn(x, d, own, t, false, triggerSettings.prepare)
	})
}

type triggerSettings struct {
	commonSettings
	Threshold  float32 `json:"threshold"`
	Refractory float64 `json:"refractory"`
}

// The state of each label.
const wasHigh, quietUntil = 0, 1

func (s triggerSettings) prepare(t timeline) (stepFunc, error) {
	if err := cmp.Or(opkit.CheckFinite("threshold", float64(s.Threshold)), checkSeconds("refractory time", s.Refractory)); err != nil {
		return nil, err
	}
	rest := t.stepsFor(s.Refractory)
	rested := func(step, until int64) bool {
		if t.uneven == nil || rest == 0 || until == 0 {
			return step >= until
		}
		// Frames that overlap show one thing several times, so steps do not measure the rest.
		return (t.place(step)-t.place(until-rest))/t.Rate >= s.Refractory-instant
	}
	return func(m stepInput, out eventSlots) {
		for label, score := range m.scores {
			state, high := m.state[2*label:], score >= s.Threshold
			// A rest that began under a longer refractory time has at most the present one to go.
			state[quietUntil] = min(state[quietUntil], m.step+rest)
			if high && state[wasHigh] == 0 && rested(m.step, state[quietUntil]) {
				state[quietUntil] = m.step + rest
				out = out.put(event.Slot{Kind: event.Trigger, Label: int64(label), Step: m.step, Time: t.at(m.step), Score: score})
			}
			state[wasHigh] = opkit.Bit[int64](high)
		}
	}, nil
}
