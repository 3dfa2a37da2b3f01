package convert

import (
	"math"
	"slices"
	"time"

	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

const (
	minute = 60 * second
	day    = 24 * 60 * minute
	year   = 365 * day

	// A reading after a hole waits until lateReadings more have come and lateTime has passed, or for mostPending.
	lateReadings = 3
	lateTime     = 3 * second
	mostPending  = 32
	// maxQueued bounds the samples in each queue, but for one reading.
	maxQueued = 1 << 18

	// A gap is short if up to shortReadings are missing, or it lasts up to a second, and fills up to shortRows.
	shortReadings = 5
	shortRows     = 8192
	// slowestAssumed is the longest first step that is taken for a device's pace.
	slowestAssumed = 15 * minute

	// confirmations is how many readings must agree before the clock is taken to have stepped.
	confirmations = 3
	// longestGap tells a gap, which the stream's time counts, from a clock that was wrong.
	longestGap = 5 * year
)

// step returns the time that is expected from one reading to the next.
func (p *placer) step() int64 {
	usual := p.Pace.Usual
	switch {
	case p.Last.Frames > 1 || p.Pace.Count == 0:
		return p.period
	case p.Pace.Count < settled && p.rated() && usual > p.period && (usual/8 <= p.period || usual > slowestAssumed):
		return p.period
	}
	return usual
}

// end returns the time of a reading's last frame.
func (p *placer) end(m mark) int64 { return m.Nanos + lengthOf(int64(m.Frames-1), p.grid) }

// longestShort returns the longest time between two readings that is no long gap.
func (p *placer) longestShort(after mark) float64 {
	step, period := float64(p.step()), float64(p.period)
	if !p.rated() {
		if p.Pace.Count == 0 {
			return float64(year)
		}
		return max((shortReadings+1.5)*step, 1e9)
	}
	limit := max((shortReadings+1.5)*max(step, period), 1e9)
	if fill := p.c.to.FillGaps; fill > 0 {
		limit = max(p.c.to.Rate.Seconds(int64(fill))*1e9+1.5*period, 1.5*step)
	}
	if p.Pace.Count == 0 && after.Frames == 1 {
		limit = max(limit, float64(slowestAssumed))
	}
	limit = min(limit, max(shortRows*period, 1e9, p.c.to.Rate.Seconds(int64(p.c.to.FillGaps))*1e9+1.5*period))
	return max(limit, float64(after.Frames)*period/2) // A long block's time may be off by much.
}

// front returns the newest reading that is placed or pending.
func (p *placer) front() (_ mark, exists bool) {
	if p.pending.len() > 0 {
		return p.pending.newest(), true
	}
	return p.Last, p.Started
}

func (p *placer) receive(r reading) {
	front, begun := p.front()
	digest := r.digest()
	if begun && r.Nanos <= front.Nanos || p.suspects.len() > 0 {
		if p.isRepeat(r, digest) {
			p.Repeats++
			return
		}
	}
	p.History.add(digest)
	r.Nanos = p.spread(r)
	p.sortIn(r)
}

// sortIn takes a reading that is no repeat.
func (p *placer) sortIn(r reading) {
	switch {
	case !p.continues(r.mark):
		p.suspect(r)
	case p.rated() && p.isTaken(r.Nanos):
		p.drop(r, sameTime)
	case p.Started && r.Nanos < p.Last.Nanos:
		p.drop(r, late)
	default:
		if p.suspects.len() > 0 && !p.isJustAhead(p.suspects.marks[0], r.mark) {
			p.dropSuspects()
		}
		p.enqueue(r)
		p.takeSuspects()
	}
}

func (p *placer) isTaken(nanos int64) bool {
	return p.Started && nanos == p.Last.Nanos || slices.ContainsFunc(p.pending.marks, func(m mark) bool { return m.Nanos == nanos })
}

func (p *placer) isRepeat(r reading, digest uint32) bool {
	switch {
	case p.Shares && r.Nanos == p.Stamp: // Equal values in one tick of a coarse clock are no repeats.
		return false
	case p.Replay.Disproved && r.Nanos < p.Last.Nanos:
		return false
	case p.remembers(r):
		return true
	case !p.Started || r.Nanos >= p.Last.Nanos:
		return false
	}
	if group := slices.Index(p.History.Firsts[:], digest); group >= 0 {
		p.Repeats += int64(p.suspects.len())
		p.suspects, p.Replay = queue{p.suspects.marks[:0], p.suspects.samples[:0]}, replay{Group: uint8(group), Seen: true}
	}
	// A steady signal whose clock has stepped back passes for a replay, until its values change.
	p.Replay.Disproved = p.Replay.Seen && p.History.Bits[p.Replay.Group%groups]&bitOf(digest) == 0
	return p.Replay.Seen && !p.Replay.Disproved
}

// A replay is a run of old readings that are sent again.
type replay struct {
	Seen, Disproved bool
	Group           uint8 // of the history
}

// spread returns a reading's time. Those that share one, since the clock is coarser than the device's
// pace, follow one another. Otherwise a second reading at one time keeps it, and is dropped.
func (p *placer) spread(r reading) int64 {
	const mostPerSlot = 1000 // Any more, and the clock has stopped.
	if r.Nanos != p.Stamp || p.History.Count == 1 {
		p.noteStamp(r.mark)
		return r.Nanos
	}
	earlier, after := p.Shared, lengthOf(p.Shared, p.grid)
	p.Shared, p.Unshared = p.Shared+int64(r.Frames), 0
	p.Shares = p.Shares || !p.rated() || after < p.Grain || earlier > 1 && r.Frames == 1
	if !p.rated() || !p.Shares || after/mostPerSlot > max(p.Grain, p.period) {
		return r.Nanos
	}
	return r.Nanos + min(after, p.Grain-p.Grain/100+earlier)
}

func (p *placer) noteStamp(m mark) {
	for p.Grain > 1 && m.Nanos%p.Grain != 0 {
		if p.Grain == day {
			p.Grain = minute
		} else {
			p.Grain = min(p.Grain/10, second)
		}
		p.Shares = p.Shares && p.Grain > p.period
	}
	p.Stamp, p.Shared, p.Unshared = m.Nanos, int64(m.Frames), p.Unshared+1
	p.Shares = p.Shares && p.Unshared < remembered
}

// continues reports whether a reading's time fits those before it, with no long gap.
func (p *placer) continues(m mark) bool {
	const year2001, year2080 = 31 * year, 110 * year
	front, begun := p.front()
	if !begun {
		return !m.Dated || year2001 < m.Nanos && m.Nanos < year2080
	}
	oldest := p.Last
	if !p.Started {
		oldest = p.pending.marks[0]
	}
	switch {
	case m.Dated != front.Dated:
		return false
	case m.Nanos >= oldest.Nanos:
		return float64(m.Nanos-p.end(front)) <= p.longestShort(front)
	case !p.Started:
		return float64(oldest.Nanos-m.Nanos) <= p.longestShort(front)
	case !m.Dated && (oldest.Nanos-m.Nanos)/mostPending > p.step() && (m.Nanos <= p.Start || p.suspects.len() > 0):
		return false // A stopwatch starts again, as it does for each of several short trials.
	}
	return oldest.Nanos-m.Nanos <= second || p.Hole[0] < m.Nanos && m.Nanos < p.Hole[1]
}

// enqueue takes a reading that continues the stream, and places those that need wait no longer.
func (p *placer) enqueue(r reading) {
	if front, begun := p.front(); begun && p.Pace.Count == 0 { // A slow device's second reading need not wait.
		p.notePace(front, r.mark)
		p.Foreseen = p.Pace.Count > 0
	}
	p.Drops, p.Replay = 0, replay{}
	if p.pending.len() == 0 && !p.Learning && !p.leavesHole(r.mark) {
		p.place(r)
		return
	}
	p.pending.insert(r, p.c.from.Channels)
	if p.Learning && !p.knowsRate() {
		return
	}
	p.learnRate()
	for p.pending.len() > 0 && (!p.leavesHole(p.pending.marks[0]) || p.waitedEnough()) {
		p.placeHead()
	}
}

func (p *placer) notePace(before, m mark) {
	if before.Frames != 1 || m.Frames != 1 || m.Nanos <= before.Nanos {
		return
	}
	p.Pace.add(m.Nanos - before.Nanos)
	if p.Pace.Count >= settled {
		p.checkPace(p.Pace.Usual)
	}
	if from, to := p.Assumed[0], p.Assumed[1]; p.Pace.Count == settled && float64(to-from) > 1.5*float64(max(p.step(), p.period)) {
		p.notify(Notice{Kind: Filled, Rows: (to-from)/p.period - 1, cause: gap, length: time.Duration(to - from)}, mark{Nanos: to, Dated: p.Dated})
	}
}

func (p *placer) placeHead() {
	p.place(p.pending.head(p.c.from.Channels))
	p.pending.dropHead(p.c.from.Channels)
}

func (p *placer) placePending() {
	p.learnRate()
	for p.pending.len() > 0 {
		p.placeHead()
	}
}

// leavesHole reports whether readings seem to be missing before this one.
func (p *placer) leavesHole(m mark) bool {
	since, step, period := float64(m.Nanos-p.end(p.Last)), float64(p.step()), float64(p.period)
	switch {
	case !p.Started || p.withinGrain(m.Nanos):
		return false
	case m.Frames > 1 || p.Last.Frames > 1:
		return since > period*(1+float64(min(m.Frames, p.Last.Frames))/2)
	case p.rated() && 0.7*period < step && step < 1.3*period: // The slots tell better than two times that both jitter.
		return since > 1.35*period && p.position(m.Nanos)-p.Offset >= 0.5
	}
	return since > 1.5*step
}

func (p *placer) waitedEnough() bool {
	q := &p.pending
	return q.len() > mostPending || len(q.samples) > maxQueued || q.len() > lateReadings && q.newest().Nanos-q.marks[0].Nanos >= lateTime
}

// sameRate is the share by which a device may be off the model's rate, and need no filter.
const sameRate = 5e-4

// knowsRate reports whether the first readings suffice to choose the grid.
func (p *placer) knowsRate() bool {
	const enough = 128
	q := &p.pending
	span, steps := float64(q.newest().Nanos-q.marks[0].Nanos), float64(q.len()-1)
	return q.newest().Frames > 1 || q.len() >= enough || len(q.samples) > maxQueued || span > float64(lateTime) ||
		steps > 0 && math.Abs(span/steps/float64(p.period)-1) <= sameRate
}

// learnRate has readings that come evenly, but not at the model's rate, resampled by the filter.
func (p *placer) learnRate() {
	if !p.Learning || p.pending.len() == 0 {
		return
	}
	const fewest, widest = 8, 256
	var steps []float64
	for i, m := range p.pending.marks[1:] {
		steps = append(steps, float64(m.Nanos-p.pending.marks[i].Nanos)/1e9)
	}
	hertz, doubt := timestamp.MeasureRate(steps)
	ratio := hertz / p.grid.Hertz()
	// Rounded times may show the model's own rate only over their whole span.
	span := p.pending.newest().Nanos - p.pending.marks[0].Nanos
	asModel := distance(span, lengthOf(int64(len(steps)), p.grid)) <= min(p.Grain, p.period)
	p.Learning = false
	if len(steps) >= fewest && !p.Shares && !asModel && hertz >= slowestFiltered && math.Abs(ratio-1) > max(2*doubt, sameRate) && max(ratio, 1/ratio) <= widest {
		p.setGrid(p.resamplable(signal.RateNear(hertz)))
	}
}

// resamplable returns the nearest rate whose ratio to the model's has small enough terms.
func (p *placer) resamplable(rate signal.Rate) signal.Rate {
	frames, rows := Ratio(rate, p.grid)
	return p.grid.Times(signal.NearestFraction(frames, rows, simplestTerm))
}

// suspect takes a reading that is far from the stream's time. It may be wild, or the first after a long
// gap or a step of the clock: only those after it can tell.
func (p *placer) suspect(r reading) {
	q := &p.suspects
	// Of two that disagree, the one nearer to the stream's time is kept.
	if front, begun := p.front(); q.len() > 0 && !agree(q.marks[0], r.mark, front.Nanos) {
		if begun && distance(r.Nanos, front.Nanos) > distance(q.marks[0].Nanos, front.Nanos) && p.Drops < confirmations {
			p.drop(r, wild)
			return
		}
		p.dropSuspects()
	}
	if slices.ContainsFunc(q.marks, func(m mark) bool { return m.Nanos == r.Nanos }) {
		p.drop(r, sameTime)
		return
	}
	q.insert(r, p.c.from.Channels)
	for q.len() > 0 && (q.len() >= p.witnesses(q.marks[0]) || len(q.samples) > maxQueued && q.len() > 1) {
		p.believe()
	}
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

// agree reports whether two suspects could be of one clock.
func agree(a, b mark, now int64) bool {
	return a.Dated == b.Dated && (a.Nanos > now) == (b.Nanos > now) && distance(a.Nanos, b.Nanos) < year+year/10
}

// witnesses returns how many suspects must agree before the first is believed.
func (p *placer) witnesses(first mark) int {
	front, begun := p.front()
	switch behind := float64(front.Nanos-first.Nanos) / float64(p.step()) / float64(max(front.Frames, 1)); {
	case !begun || first.Dated != front.Dated:
	case behind < 0 && first.Nanos-front.Nanos <= longestGap:
		return 2
	case behind > remembered/2 && behind < groups*groupSize && p.History.Count > remembered && !p.Replay.Disproved:
		return groupSize + 1 // Old readings that are sent again show themselves within so many.
	}
	return confirmations
}

// believable reports whether the suspects need no witness, once the stream has fallen silent.
func (p *placer) believable() bool {
	if p.suspects.len() == 0 {
		return false
	}
	first := p.suspects.marks[0]
	front, begun := p.front()
	return begun && first.Dated == front.Dated && first.Nanos > front.Nanos && first.Nanos-front.Nanos < year
}

func (p *placer) release() {
	p.placeBacklog()
	for p.believable() {
		p.believe()
	}
	p.placePending()
}

// believe starts the stream again at the first suspect, and takes those that continue it.
func (p *placer) believe() {
	q, channels := &p.suspects, p.c.from.Channels
	p.placePending()
	if p.Started {
		p.restart(q.marks[0])
	}
	p.enqueue(q.head(channels))
	q.dropHead(channels)
	p.takeSuspects()
}

// takeSuspects takes those that continue the stream.
func (p *placer) takeSuspects() {
	for q, channels := &p.suspects, p.c.from.Channels; q.len() > 0 && p.continues(q.marks[0]); q.dropHead(channels) {
		p.enqueue(q.head(channels))
	}
}

// isJustAhead reports whether a suspect has only overtaken a reading.
func (p *placer) isJustAhead(suspect, m mark) bool {
	readings := float64(suspect.Nanos-m.Nanos) / float64(p.step()) / float64(m.Frames)
	return suspect.Dated == m.Dated && 0 < readings && readings < lateReadings+0.5
}

// dropSuspects drops the suspects, which later readings have not borne out.
func (p *placer) dropSuspects() {
	for q, channels := &p.suspects, p.c.from.Channels; q.len() > 0; q.dropHead(channels) {
		r, why := q.head(channels), wild
		if p.Started && r.Nanos < p.Last.Nanos && p.Last.Nanos-r.Nanos < year {
			why = late
		}
		p.drop(r, why)
	}
}

func (p *placer) drop(r reading, why cause) {
	switch {
	case p.rated() || !p.Started:
	case why == wild:
		p.notify(Notice{Kind: Filled, Rows: 1, cause: wildRow}, r.mark)
		p.emit(r.samples)
		return
	default: // Rows have no slots to miss, so the reading is run out of its turn.
		p.addRow(r)
		return
	}
	p.Drops++
	power := int64(1)
	for power < p.Drops {
		power *= 10
	}
	if power == p.Drops {
		p.notify(Notice{Kind: Dropped, Rows: p.Drops, cause: why}, r.mark)
	}
}

func (p *placer) notify(n Notice, about mark) {
	n.stamp = timestamp.Time{Nanos: about.Nanos, Stated: true, Dated: about.Dated}
	n.At = n.stamp.UTC()
	p.out.Notice(n)
}
