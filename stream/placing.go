package stream

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// This file takes readings through the converter, which places them by their timestamps, and acts on what it finds.

const (
	// silenceWait is how long readings wait for a late one, in a stream that has fallen silent.
	silenceWait = 2 * time.Second
	// A message may make baseWork values, and workPerByte more for each byte. A reset counts as resetWork.
	baseWork, workPerByte, resetWork = 1 << 20, maxUpsampling, 1 << 10
)

var errTooMuchWork = fault.New(fault.MessageTooLong, "the gaps between the message's readings are too many to fill, so its last readings were dropped; send fewer at a time, or check their timestamps")

// clockState is saved as it stands, so its fields' names are part of the snapshot format.
type clockState struct {
	// Shift is the stream's time at which the converter's is 0, in seconds.
	Shift float64
	// Stamp is the latest Pulse-Time, and StampFrame the frame that it is of.
	Stamp      timestamp.Time
	StampFrame int64
	// Missing counts the bytes before Offset that were lost, until a gap tells of them.
	Missing, Offset int64
	// WaitsSince is when the input was last heard, if readings wait for a late one.
	WaitsSince time.Time
}

// A placing is the converter's sink, for one message. A runner has one, which it reuses.
type placing struct {
	r     *runner
	s     *session
	in    *inlet
	index int
	heard time.Time
	// work is what the message may still cause.
	work             int64
	taken            bool
	refusal, failure error
}

func (r *runner) startPlacing(s *session, index int, heard time.Time, size int) *placing {
	s.Open = true
	s.tune() // A change of the table is noted before any reading moves.
	r.placing = placing{r: r, s: s, in: &s.inlets[index], index: index, heard: heard, work: baseWork + workPerByte*int64(size)}
	return &r.placing
}

// TakesAny implements convert.ReadingSink.
func (p *placing) TakesAny() bool { return p.failure == nil && !p.in.Stale && p.work >= 0 && p.s.Open }

// Place takes one reading, or a block of frames. One that is refused costs the stream nothing else.
func (p *placing) Place(at timestamp.Time, frames []float32) {
	if p.failure != nil || p.in.Stale {
		return
	}
	if p.work < 0 {
		p.Refuse(errTooMuchWork)
		return
	}
	if err := p.r.inputs[p.index].checkWhole(frames); err != nil {
		p.Refuse(err)
		return
	}
	p.s.Open, p.work = true, p.work+maxUpsampling*int64(len(frames)) // A model that has failed opens a new stream.
	switch err := p.in.converter.Place(p, at, frames); {
	case err == nil:
		p.taken = true
	case errors.Is(err, fault.NonFinite) || errors.Is(err, fault.BadScale):
		p.Refuse(err)
	default:
		p.failure = err
	}
}

// Refuse implements convert.ReadingSink.
func (p *placing) Refuse(err error) { p.refusal = cmp.Or(p.refusal, err) }

// finish returns an error if the stream cannot go on.
func (p *placing) finish() error {
	s, in := p.s, p.in
	in.Clock.WaitsSince = time.Time{}
	if in.converter.Waiting() {
		in.Clock.WaitsSince = p.heard
	} else if in.Clock.Missing > 0 {
		p.r.run()
		p.announceFilled(p.gap("some input is missing; the timestamps place what follows", time.Time{}))
	}
	if p.taken && s.Open {
		s.Complaint, in.Unsure = "", false
	}
	if p.refusal != nil {
		p.r.refuse(s, p.heard, p.refusal)
	}
	p.s, p.in = nil, nil
	return p.failure
}

// gap returns a status that also tells of the bytes which are known to be missing.
func (p *placing) gap(reason string, at time.Time) Status {
	clock := &p.in.Clock
	status := Status{Event: Gap, Reason: reason, At: at, Input: p.r.inputs[p.index].name, Missing: clock.Missing, Offset: clock.Offset}
	status.InSignal = clock.Missing == 0
	clock.Missing, clock.Offset = 0, 0
	return status
}

func (p *placing) announceFilled(gap Status) {
	gap.Filled = true
	if admitted := p.s.Notices.Filled.admit(p.heard); admitted {
		p.r.emitStatus(p.s, gap)
	} else {
		p.s.Notices.Missing += gap.Missing
	}
}

// Rows implements convert.Sink.
func (p *placing) Rows(rows []float32) {
	for _, former := range p.s.Former {
		former.Divides[p.index].BeforeRows(p.in.converter, p.in.Row)
	}
	p.r.passFormer(p.s)
	if p.in.Stale { // The model has failed meanwhile.
		return
	}
	s := p.s
	p.work, s.made, s.Vast = p.work-int64(len(rows)), s.made+int64(len(rows)), s.Vast || p.in.converter.Vast()
	if len(s.inlets) == 1 {
		t := p.r.stage(s)
		t.rows[0] = append(t.rows[0], rows...)
	} else {
		_ = p.r.admit(s, p.index, func(dst []float32) ([]float32, error) { return append(dst, rows...), nil }) // It returns only this error.
	}
	if s.turn != nil && len(s.turn.rows[p.index]) > keptElements/2 {
		p.r.run()
	}
}

// Notice implements convert.Sink.
func (p *placing) Notice(n convert.Notice) {
	r, s := p.r, p.s
	if s.turn != nil || n.Announced() {
		r.run()
	}
	if p.in.Stale {
		return
	}
	switch n.Kind {
	case convert.Filled:
		p.announceFilled(p.gap(n.String(), n.At))
	case convert.Dropped:
		if admitted := s.Notices.Dropped.admit(p.heard); admitted {
			r.emitStatus(s, Status{Event: Refused, Reason: n.String(), Code: fault.BadTime, Input: r.inputs[p.index].name, At: n.At, InSignal: true})
		}
	case convert.Restart:
		p.work, s.made = p.work-resetWork, s.made+resetWork
		r.reset(s)
		r.emitStatus(s, p.gap(n.String(), n.At))
		p.goOnAt(n)
	case convert.Resume:
		p.goOnAt(n)
	case convert.Drift:
	}
}

// goOnAt tells a model that has yet to run when its input goes on. Several inputs meet by their dates.
func (p *placing) goOnAt(n convert.Notice) {
	s, in, port := p.s, p.in, &p.r.inputs[p.index]
	for _, former := range s.Former {
		former.Divides[p.index].AtStart(n, in.Row)
	}
	if len(s.inlets) == 1 {
		clock := (n.Seconds + in.Clock.Shift) * p.r.tick
		if err := s.engine.StartAt(clock); err == nil {
			s.Clock = clock
		}
		return
	}
	if other := s.datedInlet(in); other != nil && !n.At.IsZero() && port.Rate != 0 {
		now := other.converter.Now()
		in.Clock.Shift = now + other.Clock.Shift + n.At.Sub(other.converter.At(now)).Seconds() - n.Seconds
	}
	in.Held, in.Row = nil, port.rowsAt(n.Seconds+in.Clock.Shift)
	s.Unit = max(s.Unit, ceilDiv(max(in.Row, 0), port.unit))
	p.r.setClock(s)
}

// rowsAt and secondsAt count a row as a second where there is no rate, as the converter does.
func (p *inputPort) rowsAt(seconds float64) int64 {
	const most = 1 << 60
	return int64(min(max(math.Round(seconds*cmp.Or(p.rate().Hertz(), 1)), -most), most))
}

func (p *inputPort) secondsAt(rows int64) float64 {
	return float64(rows) / cmp.Or(p.rate().Hertz(), 1)
}

// placingDue returns when an input gives up on a late reading, or the zero time if none waits.
func (s *session) placingDue(index int) time.Time {
	if since := s.inlets[index].Clock.WaitsSince; !since.IsZero() {
		return since.Add(silenceWait)
	}
	return time.Time{}
}

// placeRest places the readings that wait. With last, the input ends.
func (r *runner) placeRest(s *session, index int, last bool) {
	in := &s.inlets[index]
	since := in.Clock.WaitsSince
	in.Clock.WaitsSince = time.Time{}
	if !s.Open || s.Interrupted || in.Stale || in.decoder == nil {
		return
	}
	p := r.startPlacing(s, index, since, 0)
	if last {
		p.failure = in.converter.Finish(p)
	} else {
		p.failure = in.converter.Release(p)
	}
	err := p.finish()
	in.Clock.WaitsSince = time.Time{}
	if err != nil {
		r.fail(s, err)
	}
}
