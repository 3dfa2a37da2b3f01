package decision

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
)

// MaxWakeWindow is the most scores that WakeWords averages.
const MaxWakeWindow = 64

// WakeRule says when a wake word is heard. Cutoffs and Windows hold one value, or one for each label.
type WakeRule struct {
	// Cutoffs are what the mean of the last scores must exceed, and Windows count those scores.
	Cutoffs []float64
	Windows []int
	// WarmUp and CoolOff are the seconds of scores below its cutoff that a label waits for: at the
	// start, and after it has fired.
	WarmUp, CoolOff float64
}

// WakeWords emits a trigger event when the sliding mean of a column of [T, labels] passes its cutoff,
// by the rule of ESPHome's micro_wake_word. That works on bytes: a score counts in 256ths, and a
// cutoff in 255ths, rounded down. The event's score is the mean. NaN counts as 0.
// Firing clears the label's scores, and both waits are rounded down to whole steps.
func WakeWords(base TimeBase, labels []string, rule WakeRule) pulse.Op {
	own := wakeSettings{commonSettings{slices.Clone(labels), base.Offset}, slices.Clone(rule.Cutoffs), slices.Clone(rule.Windows), rule.WarmUp, rule.CoolOff}
	return composeDecision("WakeWords", base, own.Labels, func(x *pulse.Wire, t timeline) (*pulse.Wire, error) {
		n := len(own.Labels)
		return decideOn(x, newDecision("WakeWords", t.Rate, own.Labels, n, n*wakeState), own, t, false, wakeSettings.judge)
	})
}

type wakeSettings struct {
	commonSettings
	Cutoffs perLabel[float64] `json:"cutoff"`
	Windows perLabel[int]     `json:"window"`
	WarmUp  float64           `json:"warm_up"`
	CoolOff float64           `json:"cool_off"`
}

// perLabel holds a value for each label, or one for all, which JSON may give without a list.
type perLabel[T any] []T

func (p perLabel[T]) of(label int) T { return p[label%len(p)] }

func (p *perLabel[T]) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && string(text) != "null" {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]T)(p))
}

// The state of each label: whether it has fired, the low scores since then, and a ring of its last
// scores, a byte each. The ring has room for any window, so that a window is a setting.
const (
	hasFired = iota
	lowScores
	recentScores
	wakeState = recentScores + MaxWakeWindow/8
)

func (s wakeSettings) check() error {
	for _, given := range []int{len(s.Cutoffs), len(s.Windows)} {
		if given != 1 && given != len(s.Labels) {
			return opkit.BadParameter("it needs one cutoff and one window, or one for each of the %d labels, and has %d and %d", len(s.Labels), len(s.Cutoffs), len(s.Windows))
		}
	}
	if !(slices.Min(s.Cutoffs) >= 0 && slices.Max(s.Cutoffs) <= 1) {
		return opkit.BadParameter("a cutoff must be from 0 to 1, and they are %g", s.Cutoffs)
	}
	if slices.Min(s.Windows) < 1 || slices.Max(s.Windows) > MaxWakeWindow {
		return opkit.BadParameter("a window must have 1 to %d scores, and they have %d", MaxWakeWindow, s.Windows)
	}
	return cmp.Or(checkSeconds("warm-up", s.WarmUp), checkSeconds("cool-off", s.CoolOff))
}

func (s wakeSettings) judge(t timeline) (stepFunc, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	// ESPHome counts frames of features, of which a step may take several, and its first step comes
	// that many late. So the wait is the whole steps that fit into the time.
	within := func(seconds float64) int64 { return int64(min(seconds*t.stepsPerSecond()*(1+1e-12), 1<<62)) }
	waits := [2]int64{within(s.WarmUp), within(s.CoolOff)}
	return func(m stepInput, out eventSlots) {
		for label, score := range m.scores {
			state := m.state[label*wakeState:][:wakeState]
			ring, cutoff, window := byteRing(state[recentScores:]), int64(s.Cutoffs.of(label)*255), int64(s.Windows.of(label))
			var count int64
			if score > 0 {
				count = int64(min(math.Round(float64(score)*256), 255))
			}
			ring.put(m.step, count)
			state[lowScores] += opkit.Bit[int64](count < cutoff)
			if sum := ring.sum(m.step, window); sum > cutoff*window && state[lowScores] >= waits[state[hasFired]&1] {
				clear(state)
				state[hasFired] = 1
				out = out.put(event.Slot{Kind: event.Trigger, Label: int64(label), Step: m.step, Time: t.at(m.step), Score: float32(sum) / float32(256*window)})
			}
		}
	}, nil
}

// A byteRing holds a byte for each of the last MaxWakeWindow steps.
type byteRing []int64

func (r byteRing) place(step int64) (word *int64, shift int64) {
	return &r[step&(MaxWakeWindow-1)/8], step & 7 * 8
}

func (r byteRing) put(step, value int64) {
	word, shift := r.place(step)
	*word = *word&^(0xff<<shift) | value<<shift
}

// sum adds the bytes of so many steps, up to last.
func (r byteRing) sum(last, steps int64) (total int64) {
	for back := range steps {
		word, shift := r.place(last - back)
		total += *word >> shift & 0xff
	}
	return total
}
