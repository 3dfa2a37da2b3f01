package convert

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// A placer takes readings through four steps: backlog.go turns round those that come newest first, order.go sorts
// them and finds those that do not belong, grid.go puts them in evenly spaced slots, and the converter makes rows of those.
type placer struct {
	placerState
	c *Converter
	// grid is the rate of the slots, and period their distance in nanoseconds.
	grid   signal.Rate
	period int64
	// slotsPerNano and steady follow from the rest, and save time.
	slotsPerNano float64
	steady       bool
	// pending waits for a late reading, and suspects for readings that agree with them.
	pending, suspects queue
	backlog           backlog
	anchors           []anchor
	// held is the latest reading's last frame. Sums and counts hold the readings since the last slot.
	held   []float32
	sums   []float64
	counts []int32

	// These last for one call.
	out   Sink
	err   error
	frame []float32

	// giving is the reading whose own rows are on their way to out, if any.
	giving mark
}

// placerState is what transfer saves of a placer, besides its lists. Its times are in nanoseconds.
type placerState struct {
	// Started says that a reading has been placed, and Broken that the caller has reset the model since.
	Started, Broken, Dated bool
	// Learning says that the first readings wait until they show their rate, which is then Learnt.
	Learning bool
	Learnt   [2]int32

	// Slot 0 lies at Start on the readings' clock, and at Base in the stream. Next is the first slot that is free.
	Start, Base, Next int64
	// Offset is by how many slots the readings lie past theirs, smoothed.
	Offset float64
	// Last is the latest reading that was placed, and Merged counts those in sums.
	Last   mark
	Merged int32
	// Follows is the time of a reading that states none.
	Follows mark
	Pace    pace
	// Foreseen says that the first step is in Pace, and has yet to be placed.
	Foreseen bool
	History  history

	// Hole holds the readings on both sides of the latest gap that was filled.
	Hole [2]int64
	// Assumed is the same for a gap that was taken for a slow device's pace, before that was known.
	Assumed [2]int64
	// Before is the clock before the latest long gap, which lies from Last to Until.
	Before struct{ Start, Base, Last, Until int64 }
	// Origin is the time on the readings' clock at which the stream began, had that clock never stepped.
	Origin int64

	// Grain is the coarsest unit, a day, a minute or a decimal of a second, in which every time is whole. Shared counts the readings at the time
	// Stamp, and Unshared the times since one was shared. Shares says that different readings have lately had one time.
	Grain, Stamp, Shared, Unshared int64
	Shares                         bool

	// Drops counts the readings dropped in a row.
	Drops   int64
	Replay  replay
	Repeats int64
	// Blanks counts the readings in a row that have had no values, and Valued is the pace of the others, in readings.
	Blanks int64
	Valued pace
}

// ParseTime reads the time of the stream's next reading.
func (c *Converter) ParseTime(text []byte) (timestamp.Time, error) { return c.parser.Parse(text) }

// NameTime takes the unit of the stream's times from the name of their field, unless the target states one.
func (c *Converter) NameTime(name string) {
	if name != c.timeName {
		c.timeName = name
		c.parser.Options, _ = c.to.Times.Options(name, c.parser.Period) // New has checked them.
	}
}

// Place takes one reading, or a block of frames whose first lies at the given time. One that states no
// time follows the one before. It overwrites frames. If it refuses a sample, nothing is taken.
func (c *Converter) Place(out Sink, at timestamp.Time, frames []float32) error {
	if p := c.placer; p != nil && p.steady && len(frames) == len(p.held) && p.takeInTurn([]timestamp.Time{at}, frames) > 0 {
		out.Rows(frames)
		return nil
	}
	found, err := c.screen(frames)
	if err != nil || len(frames) == 0 {
		return err
	}
	defer func() { c.vast = c.vast || found.vast }()
	if c.placer == nil && !at.Stated {
		c.noteEmpty(out, at, found.empty)
		return c.pass(out, frames)
	}
	if c.placer == nil {
		c.startPlacing()
	}
	p := c.placer
	r := reading{mark{at.Nanos, int32(len(frames) / c.from.Channels), at.Dated}, frames}
	if !at.Stated {
		r.Nanos, r.Dated = p.Follows.Nanos, p.Follows.Dated
	}
	p.Follows = mark{Nanos: min(r.Nanos+lengthOf(int64(r.Frames), p.spacing()), 1<<62), Dated: r.Dated}
	blank := found.empty && !slices.ContainsFunc(frames, func(sample float32) bool { return !signal.IsEmpty(sample) })
	if dead := p.noteBlank(blank); dead {
		return nil
	}
	c.noteEmpty(out, at, found.empty)
	p.out = out
	p.take(r)
	return p.done()
}

// noteBlank reports whether so many readings have had no values that a gap begins, or a dead sensor's last
// ones would be held for ever. In a table of several sensors, a slow one fills only every so many rows.
func (p *placer) noteBlank(blank bool) (dead bool) {
	if !blank {
		if p.c.hasValues() {
			p.Valued.add(p.Blanks + 1)
		}
		p.Blanks = 0
		return false
	}
	p.Blanks++
	return p.rated() && p.Blanks > shortReadings*max(p.Valued.Usual, 1)
}

func (c *Converter) noteEmpty(out Sink, at timestamp.Time, empty bool) {
	if empty && !c.mending {
		out.Notice(Notice{Kind: Filled, At: at.UTC(), Rows: 1, cause: emptyValue, stamp: at})
	}
	c.mending = empty
}

// pieceSamples bounds the rows that a stream keeps room for.
const pieceSamples = 1024

// pass converts frames that are evenly spaced.
func (c *Converter) pass(out Sink, frames []float32) (err error) {
	size := max(pieceSamples/c.from.Channels, 1) * c.from.Channels
	for ; len(frames) > 0 && err == nil; frames = frames[min(size, len(frames)):] {
		c.rows, err = c.Append(c.rows[:0], frames[:min(size, len(frames))])
		if len(c.rows) > 0 {
			out.Rows(c.rows)
		}
	}
	return err
}

func (c *Converter) passRest(out Sink) (err error) {
	if c.placer != nil && !c.hasValues() {
		c.waiting = nil
	}
	c.rows, err = c.Flush(c.rows[:0])
	if len(c.rows) > 0 {
		out.Rows(c.rows)
	}
	return err
}

// Waiting reports whether readings wait for a late one, or for others to confirm their time.
func (c *Converter) Waiting() bool {
	p := c.placer
	return p != nil && (p.pending.len() > 0 || p.backlog.len() > 0 || p.believable())
}

// Release places the readings that wait. Call it when a live stream has been silent for a moment.
func (c *Converter) Release(out Sink) error {
	if c.placer == nil {
		return nil
	}
	c.placer.out = out
	c.placer.release()
	return c.placer.done()
}

// Finish is Flush for a stream that has gone through Place.
func (c *Converter) Finish(out Sink) error {
	p := c.placer
	if p == nil {
		return c.passRest(out)
	}
	p.out = out
	p.release()
	if !p.Started && p.suspects.len() > 0 {
		p.believe()
		p.release()
	}
	p.dropSuspects()
	p.closeSlot()
	return cmp.Or(p.done(), c.passRest(out))
}

// Interrupt is for a caller that resets the model. It drops the rows that are owed, and keeps the
// clock: the next reading that is placed comes with a notice of the kind Resume.
func (c *Converter) Interrupt() {
	c.resetRows()
	if p := c.placer; p != nil {
		p.Broken, p.Merged, p.steady = p.Started, 0, false
	}
}

// Repeats returns how many readings have been left out as repeats of earlier ones.
func (c *Converter) Repeats() int64 {
	if c.placer == nil {
		return 0
	}
	return c.placer.Repeats
}

func (p *placer) done() error {
	err := p.err
	p.out, p.err, p.steady = nil, nil, p.isSteady()
	return err
}

func (p *placer) fail(err error) { p.err = cmp.Or(p.err, err) }

// rated reports whether the model has a rate. If not, each reading is a row.
func (p *placer) rated() bool { return p.c.to.Rate.Known() }

// spacing returns the rate of the frames within a block.
func (p *placer) spacing() signal.Rate { return cmp.Or(p.c.from.Rate, p.grid) }

// slowestFiltered is the lowest rate at which timed readings are resampled by the filter. It looks ahead
// by 48 readings, which is too long to hold back the alarm of a slower device.
const slowestFiltered = 10

func (c *Converter) startPlacing() {
	channels := c.from.Channels
	p := &placer{c: c, held: make([]float32, channels), sums: make([]float64, channels), counts: make([]int32, channels), frame: make([]float32, channels)}
	c.placer = p
	p.Next, p.Grain = c.taken, day
	p.Learning = c.taken == 0 && !c.from.Rate.Known() && c.to.Rate.Hertz() >= slowestFiltered
	if c.taken > 0 || c.to.Audio || min(c.from.Rate.Hertz(), c.to.Rate.Hertz()) >= slowestFiltered {
		p.setGrid(c.from.Rate)
	} else {
		p.setGrid(signal.Rate{})
	}
}

// setGrid spaces the slots at a rate that is then resampled or, if that is unknown, at the model's.
func (p *placer) setGrid(rate signal.Rate) {
	if !p.rated() {
		rate = signal.Rate{}
	}
	p.Learnt, p.grid = [2]int32{int32(rate.Count), int32(rate.Per)}, cmp.Or(rate, p.c.to.Rate, signal.Rate{Count: 1})
	p.period, p.slotsPerNano = max(lengthOf(1, p.grid), 1), p.grid.Hertz()/1e9
	p.fail(p.c.resampleFrom(rate))
}

// receiveFrames cuts a block into single readings, if its frames are not spaced as the slots are.
func (p *placer) receiveFrames(r reading) {
	spacing := p.spacing()
	if r.Frames == 1 || spacing == p.grid {
		p.receive(r)
		return
	}
	channels := p.c.from.Channels
	for i := range int(r.Frames) {
		p.receive(reading{mark{min(r.Nanos+lengthOf(int64(i), spacing), 1<<62), 1, r.Dated}, r.samples[i*channels:][:channels]})
	}
}

// checkPace refuses to count rows for seconds, once the readings show that they differ.
func (p *placer) checkPace(step int64) {
	if seconds := float64(step) / 1e9; p.c.to.NeedsRate && step > 0 && (seconds < 0.67 || seconds > 1.5) {
		p.fail(fault.New(fault.BadRate, "the readings are %g s apart, and the pipeline measures seconds but states no rate; give its input a rate or a period", seconds))
	}
}
