package decision

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
)

// SegmentRule says which stretches of a score are segments. Durations are in seconds.
type SegmentRule struct {
	// A run starts at a score of On or more, and lasts while the score is Off or more.
	// A pipeline file calls them threshold and release.
	On, Off float32
	// Runs are joined across gaps shorter than MinSilence or Padding. Then those shorter than
	// MinDuration are dropped.
	MinDuration, MinSilence float64
	// Padding widens a segment at both ends, but not before 0, into the segment before, or past the input's end.
	Padding float64
	// Silero takes the rules of Silero's get_speech_timestamps in place of those above. A segment
	// ends only at a score below Off that comes MinSilence or more after the gap's first, and
	// otherwise lasts to the input's end. It must be longer than MinDuration. Neighbours whose
	// padding would overlap meet halfway.
	Silero bool
	// DeriveOff ignores Off, and takes On in its place or, with Silero, 0.15 less but at least 0.01.
	DeriveOff bool
}

// Segments emits a start and an end event for each segment in each column of [T, labels], as soon
// as they are certain. A segment that is open when the input ends is closed after the last step.
//
// The step of a start is the segment's first, and that of an end is the one after its last. The
// score is the segment's highest so far. NaN counts as silence.
func Segments(base TimeBase, labels []string, rule SegmentRule) pulse.Op {
	own := segmentSettings{
		commonSettings: commonSettings{slices.Clone(labels), base.Offset}, Threshold: rule.On, Rule: gapsRule,
		MinDuration: rule.MinDuration, MinSilence: rule.MinSilence, Padding: rule.Padding,
	}
	if !rule.DeriveOff {
		own.Release = &rule.Off
	}
	if rule.Silero {
		own.Rule = sileroRule
	}
	return composeDecision("Segments", base, own.Labels, func(x *pulse.Wire, t timeline) (*pulse.Wire, error) {
		// The last step may end one segment, and both start and end the next.
		n := len(own.Labels)
		d := newDecision("Segments", t.Rate, own.Labels, 3*n, (runStateLen+endingStateLen)*n)
		d.version1 = version1Segments(rule, t, n)
		return decideOn(x, d, own, t, true, segmentSettings.prepare)
	})
}

const gapsRule, sileroRule = "gaps", "silero"

type segmentSettings struct {
	commonSettings
	Threshold   float32  `json:"threshold"`
	Release     *float32 `json:"release"` // nil follows the threshold
	MinDuration float64  `json:"min_duration"`
	MinSilence  float64  `json:"min_silence"`
	Padding     float64  `json:"padding"`
	Rule        string   `json:"rule"`
}

func (s segmentSettings) off() float32 {
	switch {
	case s.Release != nil:
		return *s.Release
	case s.Rule == sileroRule:
		return min(max(float32(float64(s.Threshold)-0.15), 0.01), s.Threshold)
	}
	return s.Threshold
}

func (s segmentSettings) prepare(t timeline) (stepFunc, error) {
	rule := SegmentRule{
		On: s.Threshold, Off: s.off(), MinDuration: s.MinDuration, MinSilence: s.MinSilence, Padding: s.Padding, Silero: s.Rule == sileroRule,
	}
	if err := cmp.Or(
		opkit.CheckFinite("threshold", float64(rule.On), float64(rule.Off)), checkSeconds("least duration", rule.MinDuration),
		checkSeconds("least silence", rule.MinSilence), checkSeconds("padding", rule.Padding),
	); err != nil {
		return nil, err
	}
	if rule.Off > rule.On {
		return nil, opkit.BadParameter("the threshold that ends a segment, %g, is above the one that starts it, %g", rule.Off, rule.On)
	}
	k := &segmenter{rule, t, t.stepsFor(rule.MinDuration), t.stepsFor(max(rule.MinSilence, rule.Padding))}
	if rule.Silero {
		k.leastSteps, k.leastGap = t.stepsFor(rule.MinDuration+instant), t.stepsFor(rule.MinSilence)+1
	} else if s.Rule != gapsRule {
		return nil, opkit.BadParameter("the rule must be %q or %q, and is %.80q", gapsRule, sileroRule, s.Rule)
	}
	return k.decide, nil
}

// instant is the resolution of times, in seconds. Comparisons of times forgive that much rounding.
const instant = 1e-9

type segmenter struct {
	SegmentRule
	timeline
	leastSteps, leastGap int64
}

// The state holds the latest run of each column, and after them all the ending of each.
const (
	runPhase   = iota
	runFirst   // its first step
	runAfter   // the step after its last active one
	runPeak    // its highest score
	runLastEnd // the time at which the segment before ended
	runStateLen
)

// An ending is a segment that is over, and whose end waits until its padding is certain.
const (
	endingAfter = iota // 0 if there is none
	endingPeak
	endingStateLen
)

// The values of runPhase.
const (
	runAbsent = iota
	runTooShort
	runAnnounced
)

// A column is one label's state.
type column struct {
	label       int64
	run, ending []int64
}

func (s *segmenter) decide(m stepInput, out eventSlots) {
	columns := len(m.state) / (runStateLen + endingStateLen)
	for label := range columns {
		c := column{int64(label), m.state[label*runStateLen:][:runStateLen], m.state[columns*runStateLen+label*endingStateLen:][:endingStateLen]}
		if m.scores == nil {
			out = s.finish(c, &m, out)
			continue
		}
		score, open := m.scores[label], c.run[runPhase] != runAbsent
		active := score >= s.On || (open && c.run[runAfter] == m.step && score >= s.Off)
		if active {
			c.extend(m.step, float64(score))
		}
		if c.run[runPhase] == runTooShort && s.longEnough(c, &m) {
			out = s.announce(c, out)
		}
		undecided := s.Silero && score >= s.Off
		if open && !active && !undecided && m.step+1-c.run[runAfter] >= s.leastGap {
			c.close()
		}
		if c.ending[endingAfter] != 0 && s.paddingIsCertain(c, m.step) {
			out = c.end(s.padded(c), out)
		}
	}
}

// extend takes in an active step.
func (c column) extend(step int64, score float64) {
	if c.run[runPhase] == runAbsent {
		c.run[runPhase], c.run[runFirst], c.run[runPeak] = runTooShort, step, opkit.StoreFloat(score)
	}
	c.run[runAfter], c.run[runPeak] = step+1, opkit.StoreFloat(max(score, opkit.LoadFloat(c.run[runPeak])))
}

// close drops a run that is too short, and makes any other the ending.
func (c column) close() {
	if c.run[runPhase] == runAnnounced {
		c.ending[endingAfter], c.ending[endingPeak] = c.run[runAfter], c.run[runPeak]
	}
	c.run[runPhase] = runAbsent
}

// end emits the ending.
func (c column) end(time float64, out eventSlots) eventSlots {
	e := event.Slot{Kind: event.End, Label: c.label, Step: c.ending[endingAfter], Time: time, Score: float32(opkit.LoadFloat(c.ending[endingPeak]))}
	c.ending[endingAfter], c.run[runLastEnd] = 0, opkit.StoreFloat(time)
	return out.put(e)
}

func (s *segmenter) longEnough(c column, m *stepInput) bool {
	if c.run[runAfter]-c.run[runFirst] < s.leastSteps {
		return false
	}
	// A step that is timed by the start of its hop may be the last, and hold only part of one.
	return !s.Silero || s.first > 0 || s.startsLongBeforeEnd(c, m)
}

func (s *segmenter) startsLongBeforeEnd(c column, m *stepInput) bool {
	unshifted := s.timeline
	unshifted.Offset = 0
	return m.length-unshifted.at(c.run[runFirst]) > s.MinDuration+instant
}

// announce emits the start of a run, after the end of the segment before if that is still owed.
func (s *segmenter) announce(c column, out eventSlots) eventSlots {
	start := s.at(c.run[runFirst])
	if after := c.ending[endingAfter]; after != 0 {
		border := start
		if s.Silero {
			border = (s.endBefore(after) + start) / 2
		}
		out = c.end(min(s.padded(c), border), out)
	}
	c.run[runPhase] = runAnnounced
	lastEnd := min(opkit.LoadFloat(c.run[runLastEnd]), start) // It is later if frames overlap, or the time offset has been lowered.
	return out.put(event.Slot{
		Kind: event.Start, Label: c.label, Step: c.run[runFirst],
		Time: max(start-s.Padding, lastEnd), Score: float32(opkit.LoadFloat(c.run[runPeak])),
	})
}

func (s *segmenter) padded(c column) float64 { return s.endBefore(c.ending[endingAfter]) + s.Padding }

// paddingIsCertain reports whether neither the input's end nor a neighbour can cut the ending's padding short.
func (s *segmenter) paddingIsCertain(c column, step int64) bool {
	end, next := s.padded(c)-instant, step+1
	if c.run[runPhase] != runAbsent {
		next = c.run[runFirst]
	}
	// The input ends on a whole sample after this step, whose time is a multiple of 1/Steps samples.
	heard := s.at(step) + 1/(s.Rate*float64(s.Steps))
	return end <= heard && end+opkit.Bit[float64](s.Silero)*s.Padding <= s.at(next)
}

// finish emits all that a column owes when the input ends.
func (s *segmenter) finish(c column, m *stepInput, out eventSlots) eventSlots {
	toTheEnd := s.Silero && !m.interrupted && c.run[runPhase] != runAbsent
	if toTheEnd {
		if c.run[runPhase] == runTooShort && s.startsLongBeforeEnd(c, m) {
			out = s.announce(c, out)
		}
		c.run[runAfter] = m.step
	}
	c.close()
	if c.ending[endingAfter] == 0 {
		return out
	}
	last := s.endBefore(m.step)
	if s.Silero {
		last = max(m.length+s.Offset, 0)
	}
	return c.end(min(s.padded(c), last), out)
}
