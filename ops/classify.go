package ops

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/event"
	"github.com/pulsed/pulsed/pulse"
)

// ClassRule says how Classify picks a label.
type ClassRule struct {
	// Smoothing is the time constant, in seconds, of an exponential mean of each score. Until the
	// stream is about that old, the mean is the plain one. With 0, scores are taken as they are.
	Smoothing float64
	// Threshold, unless it is 0, is the least smoothed score with which a label can lead.
	Threshold float32
}

// Classify follows the highest smoothed score in [T, labels]. When the lead changes, it emits an
// end event for the old label and a start event for the new, each with its smoothed score. The last
// label ends with the input.
//
// A label that is "" is background, and has no events. The first of equal scores leads, and a score
// that is not finite is left out of its mean.
func Classify(base TimeBase, labels []string, rule ClassRule) pulse.Op {
	labels = slices.Clone(labels)
	return composeDecision("Classify", base, labels, func(x *pulse.Wire, t timeline) (*pulse.Wire, error) {
		if err := orElse(checkFinite("threshold", float64(rule.Threshold)), checkSeconds("smoothing", rule.Smoothing)); err != nil {
			return nil, err
		}
		k := &classifier{rule, t, labels, 1}
		if rule.Smoothing > 0 {
			k.weight = -math.Expm1(-1 / (rule.Smoothing * t.stepsPerSecond()))
		}
		return withEnd(x).Then(deciding("Classify", []any{rule, t}, labels, 2, 1+2*len(labels), k.decide)), nil
	})
}

type classifier struct {
	ClassRule
	timeline
	labels []string
	weight float64
}

// decide keeps the leading label plus one, or 0, and then each label's mean and count of scores.
func (k *classifier) decide(c *pulse.Call, out eventSlots) {
	state := c.State[0].Ints
	means, counts := state[1:][:len(k.labels)], state[1+len(k.labels):]
	before, now := state[0]-1, int64(-1)
	if scores, ended := splitEnd(c.In[0].Floats); !ended {
		now = k.leader(scores, means, counts)
	}
	if state[0] = now + 1; now == before {
		return
	}
	report := func(kind event.Kind, label int64) {
		if label >= 0 {
			out = out.put(event.Slot{Kind: kind, Label: label, Step: c.Row, Time: k.at(c.Row), Score: float32(loadFloat(means[label]))})
		}
	}
	report(event.End, before)
	report(event.Start, now)
}

// leader takes scores into the means, and returns the label that leads, or -1.
func (k *classifier) leader(scores []float32, means, counts []int64) int64 {
	leader, best := -1, math.Inf(-1)
	for label, score := range scores {
		if isFinite(float64(score)) {
			counts[label]++
			weight := max(1/float64(counts[label]), k.weight)
			means[label] = storeFloat((1-weight)*loadFloat(means[label]) + weight*float64(score))
		}
		if mean := loadFloat(means[label]); counts[label] > 0 && mean > best {
			leader, best = label, mean
		}
	}
	if leader < 0 || k.labels[leader] == "" || (k.Threshold != 0 && float32(best) < k.Threshold) {
		return -1
	}
	return int64(leader)
}
