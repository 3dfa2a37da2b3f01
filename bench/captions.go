package bench

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// CaptionDelays says how long after a word's end its captions came. docs/performance.md defines both delays.
type CaptionDelays struct {
	Words int `json:"words"`
	// Shown runs until the caption from which on the word stays as it is.
	Shown Times `json:"shown_ns"`
	// Finals counts the utterances, and Final runs from the last word of each until its final caption.
	Finals int   `json:"finals"`
	Final  Times `json:"final_ns"`
}

// GivesCaptions reports whether a pipeline turns sound into text.
func GivesCaptions(p *pipeline.Pipeline) bool {
	return p.Graph != nil && len(p.Inputs) == 1 && p.Inputs[0].Rate > 0 &&
		slices.ContainsFunc(p.Graph.Nodes(), func(n *pulse.Node) bool { return n.Op.Name() == "Captions" })
}

// CallPulse returns the rows in 20 ms of a pipeline's input, which is what a phone line sends at once.
func CallPulse(p *pipeline.Pipeline) int { return max(int(stream.RateOf(p.Inputs[0]).Hertz()/50), 1) }

// A CaptionLog notes when the captions of one stream came. Its times count from the start of the stream's sound.
type CaptionLog struct {
	// open holds the captions of the utterance that is not final yet.
	open          []caption
	words, finals []arrival
}

type caption struct {
	text string
	at   time.Duration
}

type arrival struct{ spoken, at time.Duration }

// Note takes any event, with the time at which it came.
func (l *CaptionLog) Note(e pulse.Event, at time.Duration) {
	if e.Kind == "partial" || e.Kind == "final" {
		l.open = append(l.open, caption{e.Label, at})
	}
	if e.Kind != "final" {
		return
	}
	end, spoken := 0, time.Duration(-1)
	for word := range e.Words.All() {
		end += max(strings.Index(e.Label[end:], word.Text), 0) + len(word.Text)
		end, spoken = min(end, len(e.Label)), time.Duration(word.End*float64(time.Second))
		first := len(l.open) - 1
		for first > 0 && showsUpTo(l.open[first-1].text, e.Label, end) {
			first--
		}
		l.words = append(l.words, arrival{spoken, l.open[first].at})
	}
	if spoken >= 0 {
		l.finals = append(l.finals, arrival{spoken, at})
	}
	l.open = l.open[:0]
}

// showsUpTo reports whether a partial has the final's text up to the end of a word, and not a longer word in its place.
func showsUpTo(partial, final string, end int) bool {
	rest, found := strings.CutPrefix(partial, final[:end])
	return found && (rest == "" || rest[0] == ' ' || (end < len(final) && final[end] != ' '))
}

// SummariseCaptions is for streams that ended at the given time. Their end hurries their last captions, so those are left out.
func SummariseCaptions(logs []CaptionLog, end time.Duration) *CaptionDelays {
	const hurried = time.Second
	shown, final := newHistogram(), newHistogram()
	for _, l := range logs {
		for _, word := range l.words {
			if word.spoken <= end-hurried {
				shown.record(max(word.at-word.spoken, 0), 1)
			}
		}
		for _, utterance := range l.finals {
			if utterance.at < end {
				final.record(max(utterance.at-utterance.spoken, 0), 1)
			}
		}
	}
	return &CaptionDelays{int(shown.TotalCount()), shown.times(), int(final.TotalCount()), final.times()}
}

// TimeCaptions plays the signal's first minute to one stream, and then silence. It does not wait for the clock:
// a pulse starts once its sound would have arrived and the pulse before is done, and takes the time that is measured.
func TimeCaptions(ctx context.Context, p *pipeline.Pipeline, signal Signal, pulseRows int) (*CaptionDelays, error) {
	const mostSeconds, silentSeconds = 60, 3
	ports := p.Model.Inputs()
	if err := cmp.Or(signal.check(ports), Workload{Pulse: pulseRows, Streams: 1, Cores: 1}.check(p.Model)); err != nil {
		return nil, err
	}
	rate, width := stream.RateOf(p.Inputs[0]).Hertz(), ports[0].Width()
	sound := signal[0].Floats[:min(len(signal[0].Floats), int(mostSeconds*rate)*width)]
	var events []pulse.Event
	s := p.Model.Open(func(out pulse.Output) { events = append(events, out.Event) })
	var log CaptionLog
	var now time.Duration
	timed := func(work func() error) error {
		start := time.Now()
		err := work()
		now += time.Since(start)
		for _, e := range events {
			log.Note(e, now)
		}
		events = events[:0]
		return cmp.Or(err, ctx.Err())
	}
	rows := 0
	for values := range slices.Chunk(slices.Concat(sound, make([]float32, int(silentSeconds*rate)*width)), pulseRows*width) {
		rows += len(values) / width
		now = max(now, time.Duration(float64(rows)/rate*float64(time.Second)))
		if err := timed(func() error { return s.Write(values) }); err != nil {
			return nil, err
		}
	}
	end := now
	if err := timed(s.Flush); err != nil {
		return nil, err
	}
	return SummariseCaptions([]CaptionLog{log}, end), nil
}
