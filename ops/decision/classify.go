package decision

import (
	"cmp"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
)

// ClassRule says how Classify picks a label.
type ClassRule struct {
	// Smoothing is the time constant, in seconds, of an exponential mean of each score. Until the
	// stream is about that old, the mean is the plain one. With 0, scores are taken as they are.
	Smoothing float64
	// Threshold, unless it is 0, is the least smoothed score with which a label can lead.
	Threshold float32
	// Background lists labels that have no events.
	Background []string
}

// Classify follows the highest smoothed score in [T, labels]. When the lead changes, it emits an
// end event for the old label and a start event for the new, each with its smoothed score. The last
// label ends with the input.
//
// A label that is "" is background too. The first of equal scores leads, and a score
// that is not finite is left out of its mean.
func Classify(base TimeBase, labels []string, rule ClassRule) pulse.Op {
	own := classSettings{commonSettings{slices.Clone(labels), base.Offset}, rule.Smoothing, rule.Threshold, append([]string{}, rule.Background...)}
	return composeDecision("Classify", base, own.Labels, func(x *pulse.Wire, t timeline) (*pulse.Wire, error) {
		d := newDecision("Classify", t.Rate, own.foregroundLabels(), 2, 1+2*len(own.Labels))
		d.version1 = version1Classify(rule, t)
		return decideOn(x, d, own, t, true, classSettings.prepare)
	})
}

type classSettings struct {
	commonSettings
	Smoothing  float64  `json:"smoothing"`
	Threshold  float32  `json:"threshold"`
	Background []string `json:"background"`
}

// foregroundLabels returns the labels, with "" for those of the background.
func (s classSettings) foregroundLabels() []string {
	shown := slices.Clone(s.Labels)
	for i, label := range shown {
		if slices.Contains(s.Background, label) {
			shown[i] = ""
		}
	}
	return shown
}

func (s classSettings) prepare(t timeline) (stepFunc, error) {
	if err := cmp.Or(opkit.CheckFinite("threshold", float64(s.Threshold)), checkSeconds("smoothing", s.Smoothing)); err != nil {
		return nil, err
	}
	for _, name := range s.Background {
		if !slices.Contains(s.Labels, name) {
			return nil, opkit.BadParameter("the background %.80q is not among the labels, which are %s", name, fault.Alternatives(name, s.Labels))
		}
	}
	k := &classifier{t, s.foregroundLabels(), s.Threshold, 1}
	if s.Smoothing > 0 {
		k.weight = -math.Expm1(-1 / (s.Smoothing * t.stepsPerSecond()))
	}
	return k.decide, nil
}

type classifier struct {
	timeline
	labels    []string
	threshold float32
	weight    float64
}

// decide keeps the leading label plus one, or 0, and then each label's mean and count of scores.
func (k *classifier) decide(m stepInput, out eventSlots) {
	state := m.state
	means, counts := state[1:][:len(k.labels)], state[1+len(k.labels):]
	before, now := state[0]-1, k.leader(m.scores, means, counts)
	state[0] = now + 1
	if now == before {
		return
	}
	report := func(kind event.Kind, label int64, time float64) {
		if label >= 0 {
			out = out.put(event.Slot{Kind: kind, Label: label, Step: m.step, Time: time, Score: float32(opkit.LoadFloat(means[label]))})
		}
	}
	report(event.End, before, k.endBefore(m.step))
	report(event.Start, now, k.at(m.step))
}

// leader takes scores into the means, and returns the label that leads, or -1.
func (k *classifier) leader(scores []float32, means, counts []int64) int64 {
	leader, best := -1, math.Inf(-1)
	for label, score := range scores {
		if opkit.IsFinite(float64(score)) {
			counts[label]++
			weight := max(1/float64(counts[label]), k.weight)
			means[label] = opkit.StoreFloat((1-weight)*opkit.LoadFloat(means[label]) + weight*float64(score))
		}
		if mean := opkit.LoadFloat(means[label]); counts[label] > 0 && mean > best {
			leader, best = label, mean
		}
	}
	if leader < 0 || k.labels[leader] == "" || (k.threshold != 0 && float32(best) < k.threshold) {
		return -1
	}
	return int64(leader)
}
