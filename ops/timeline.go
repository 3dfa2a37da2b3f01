package ops

import (
	"math"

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
