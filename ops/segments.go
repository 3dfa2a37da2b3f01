package ops

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/event"
	"github.com/pulsed/pulsed/pulse"
)

// SegmentRule says which stretches of a score are segments. Durations are in seconds.
type SegmentRule struct {
	// A run starts at a score of On or more, and lasts while the score is Off or more.
	// A pipeline file calls them threshold and release.
	On, Off float32
	// Runs are joined across gaps shorter than MinSilence or Padding. Then those shorter than
	// MinDuration are dropped.
	MinDuration, MinSilence float64
	// Padding widens a segment at both ends, but not before 0, into the segment before, or past the last step.
	Padding float64
}

// Segments emits a start and an end event for each segment in each column of [T, labels], as soon
// as they are certain. A segment that is open when the input ends is closed after the last step.
//
// The step of a start is the segment's first, and that of an end is the one after its last. The
// score is the segment's highest so far. NaN counts as silence.
func Segments(base TimeBase, labels []string, rule SegmentRule) pulse.Op {
	labels = slices.Clone(labels)
	return composeDecision("Segments", base, labels, func(x *pulse.Wire, t timeline) (*pulse.Wire, error) {
		if err := cmp.Or(
			checkFinite("threshold", float64(rule.On), float64(rule.Off)), checkSeconds("least duration", rule.MinDuration),
			checkSeconds("least silence", rule.MinSilence), checkSeconds("padding", rule.Padding),
		); err != nil {
			return nil, err
		}
		if rule.Off > rule.On {
			return nil, badParameter("the threshold that ends a segment, %g, is above the one that starts it, %g", rule.Off, rule.On)
		}
		s := &segmenter{rule, t, t.covering(rule.MinDuration), t.covering(max(rule.MinSilence, rule.Padding))}
		return withEnd(x).Then(deciding("Segments", *s, labels, len(labels), segmentStateLen*len(labels), s.decide)), nil
	})
}

type segmenter struct {
	SegmentRule
	timeline
	leastSteps, leastGap int64
}

// The state of one column.
const (
	segmentPhase   = iota
	segmentFirst   // its first step
	segmentAfter   // the step after its last active one
	segmentPeak    // its highest score
	segmentLastEnd // the time at which the one before ended
	segmentStateLen
)

// The values of segmentPhase.
const (
	segmentAbsent = iota
	segmentTooShort
	segmentAnnounced
)

func (s *segmenter) decide(c *pulse.Call, out eventSlots) {
	scores, ended := splitEnd(c.In[0].Floats)
	for label, score := range scores {
		state := c.State[0].Ints[label*segmentStateLen:][:segmentStateLen]
		running := state[segmentPhase] != segmentAbsent && state[segmentAfter] == c.Row
		var e event.Slot
		if !ended && (score >= s.On || (running && score >= s.Off)) {
			e = s.extend(state, c.Row, float64(score))
		} else if ended {
			e = s.close(state, c.Row)
		} else if c.Row+1-state[segmentAfter] >= s.leastGap {
			e = s.close(state, c.Row+1)
		}
		if e.Kind != 0 {
			e.Label, e.Score = int64(label), float32(loadFloat(state[segmentPeak]))
			out = out.put(e)
		}
	}
}

// extend takes in an active step, and returns the start event if that makes the segment long enough.
func (s *segmenter) extend(state []int64, step int64, score float64) event.Slot {
	if state[segmentPhase] == segmentAbsent {
		state[segmentPhase], state[segmentFirst], state[segmentPeak] = segmentTooShort, step, storeFloat(score)
	}
	state[segmentAfter], state[segmentPeak] = step+1, storeFloat(max(score, loadFloat(state[segmentPeak])))
	first := state[segmentFirst]
	if state[segmentPhase] == segmentAnnounced || step+1-first < s.leastSteps {
		return event.Slot{}
	}
	state[segmentPhase] = segmentAnnounced
	return event.Slot{Kind: event.Start, Step: first, Time: max(s.at(first)-s.Padding, loadFloat(state[segmentLastEnd]))}
}

// close ends the segment once so many steps are known, and returns its end event if it had a start.
func (s *segmenter) close(state []int64, known int64) event.Slot {
	announced := state[segmentPhase] == segmentAnnounced
	if state[segmentPhase] = segmentAbsent; !announced {
		return event.Slot{}
	}
	end := min(s.at(state[segmentAfter])+s.Padding, s.at(known))
	state[segmentLastEnd] = storeFloat(end)
	return event.Slot{Kind: event.End, Step: state[segmentAfter], Time: end}
}
