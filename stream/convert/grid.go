package convert

import (
	"math"
	"time"
)

const (
	// jitter is by how many slots a reading may miss the next one, and still take it.
	jitter = 0.65
	// slip is the smoothed offset at which a device that drifts gains or loses a slot.
	slip      = 0.55
	smoothing = 16
	// blockDrift is the most by which a block's time may be off before the clock follows it.
	blockDrift = second / 20
)

// place takes the next reading in order of time.
func (p *placer) place(r reading) {
	switch {
	case !p.Started:
		p.begin(r.mark)
	case p.Broken:
		p.restart(r.mark)
		p.begin(r.mark)
	}
	if p.Foreseen && p.Last.Frames > 0 {
		p.Foreseen = false
	} else {
		p.notePace(p.Last, r.mark)
	}
	p.giving = r.mark
	switch fresh := p.Last.Frames == 0; {
	case !p.rated():
		p.addRow(r)
	case fresh:
		p.emit(r.samples)
	case r.Frames > 1 || p.Last.Frames > 1:
		p.placeBlock(r)
	default:
		p.placeFrame(r)
	}
	p.Last, p.giving = r.mark, mark{}
}

// begin puts the next slot at a reading's time.
func (p *placer) begin(m mark) {
	if len(p.anchors) == 0 {
		p.Origin = m.Nanos - p.now()
	}
	if len(p.anchors) == 0 && p.Next == 0 {
		p.notify(Notice{Kind: Resume, Seconds: float64(p.Base) / 1e9}, m)
	}
	p.Started, p.Broken, p.Dated, p.Last, p.Offset = true, false, m.Dated, mark{Nanos: m.Nanos}, 0
	p.anchors = p.anchors[:0]
	p.tie(m.Nanos, 1)
}

// restart ends the rows before a long gap or a step of the clock, and sets the stream's time for what follows.
func (p *placer) restart(m mark) {
	if !p.Broken {
		p.closeSlot()
		p.fail(p.c.passRest(p.out))
		p.c.resetRows()
	}
	jump := m.Nanos - p.end(p.Last)
	n, base := Notice{Kind: Restart, cause: clockStep, length: time.Duration(jump)}, p.now()
	origin := min(max(p.Origin+jump-p.step(), -1<<62), 1<<62)
	switch before := p.Before; {
	case m.Dated != p.Dated || distance(jump, 0) > longestGap:
	case jump > 0:
		n.cause, origin = gap, p.Origin
		if !p.Broken {
			p.notePace(p.Last, m)
		}
		p.Before.Start, p.Before.Base, p.Before.Last, p.Before.Until = p.Start, p.Base, p.Last.Nanos, m.Nanos
		if p.rated() {
			base = max(base, p.Base+(m.Nanos-p.Start))
			n.Rows = (base - p.now()) / max(lengthOf(1, p.c.to.Rate), 1)
		}
	case before.Last < m.Nanos && m.Nanos < before.Until: // The gap was a wrong clock's, or its backlog has come.
		origin = p.Origin
		if p.rated() {
			base = before.Base + (m.Nanos - before.Start)
		}
	}
	if p.Broken {
		n.Kind = Resume
	} else if p.Next == 0 && jump < 0 {
		n.cause = newestFirst
	}
	base = min(base, 1<<61)
	n.Seconds = float64(base) / 1e9
	p.notify(n, m)
	p.Started, p.Broken, p.Base, p.Origin, p.Next, p.Hole = false, false, base, origin, 0, [2]int64{}
}

// position returns by how many slots a time lies past the next one.
func (p *placer) position(nanos int64) float64 {
	return float64(nanos-p.Start-lengthOf(p.Next, p.grid)) * p.slotsPerNano
}

// placeFrame gives a reading the slot nearest to it. One that comes before the next slot is due joins
// its mean, and the slots that it passes over hold the reading before.
func (p *placer) placeFrame(r reading) {
	step := float64(p.step()) / float64(p.period)
	inStep := 0.6 < step && step < 1.6
	ahead, reach := p.position(r.Nanos)-p.Offset, 0.5
	if inStep {
		reach = jitter
	}
	if p.withinGrain(r.Nanos) {
		ahead = 0
	}
	if ahead < -jitter*min(step, 1) {
		p.merge(r.samples)
		return
	}
	if ahead >= reach {
		skipped := int64(math.Round(ahead))
		ahead -= float64(skipped)
		p.skip(skipped, r.mark)
	}
	if p.Merged > 0 {
		p.merge(r.samples)
		p.closeSlot()
	} else {
		p.emit(r.samples)
	}
	if !inStep {
		ahead = -p.Offset
	}
	p.Offset += ahead / float64(min(p.Next, smoothing))
	if math.Abs(p.Offset) > slip {
		p.Offset -= math.Round(p.Offset)
	}
}

// withinGrain reports whether a coarse clock cannot tell a reading's time from that of the next slot.
func (p *placer) withinGrain(nanos int64) bool {
	reach := float64(p.Grain) * p.slotsPerNano
	switch {
	case p.Shares && p.Grain > p.period:
		reach += jitter
	case p.Grain >= p.period || 2*p.Grain <= p.period:
		return false
	}
	return p.step() < 2*p.period && math.Abs(p.position(nanos)) < reach
}

// placeBlock keeps blocks whole, unless their times show a gap or an overlap of half a block. The
// clock follows a smaller difference, so that a drifting device loses no samples.
func (p *placer) placeBlock(r reading) {
	p.closeSlot()
	reach := max(float64(min(r.Frames, p.Last.Frames))/2, jitter)
	ahead := float64(r.Nanos-p.Last.Nanos)*p.slotsPerNano - float64(p.Last.Frames)
	switch frames := int64(math.Round(ahead)); {
	case math.Abs(ahead) < reach || math.Abs(p.position(r.Nanos)) < reach:
	case frames > 0:
		p.skip(frames, r.mark)
	default:
		overlap := min(-frames, int64(r.Frames))
		p.notify(Notice{Kind: Dropped, Rows: 1, cause: overlaps}, r.mark)
		r.Nanos, r.samples = r.Nanos+lengthOf(overlap, p.grid), r.samples[overlap*int64(len(p.held)):]
	}
	off := math.Abs(p.position(r.Nanos)) * float64(p.period)
	if len(r.samples) > 0 && off > float64(max(p.period, min(lengthOf(int64(r.Frames), p.grid)/4, blockDrift))) {
		p.follow(r.Nanos, 1)
	}
	p.emit(r.samples)
}

// addRow is for a model with no rate. Each frame is a row, and is tied to its own time. Those of a
// block are taken to be spaced as in the block before.
func (p *placer) addRow(r reading) {
	step := p.step()
	if r.Frames > 1 && !p.c.from.Rate.Known() {
		step = max(r.Nanos-p.Last.Nanos, 0) / int64(max(p.Last.Frames, 1))
		p.checkPace(step)
	}
	latest := p.anchors[len(p.anchors)-1]
	if r.Dated == p.Dated && (r.Frames > 1 || distance(latest.wallAt(float64(p.now())), r.Nanos) >= 1e3) {
		p.follow(r.Nanos, float64(step)/1e9)
	}
	p.emit(r.samples)
}

// skip fills the slots before a reading, and announces those that the device's pace does not explain.
func (p *placer) skip(slots int64, next mark) {
	p.giving = p.Last
	defer func() { p.giving = next }()
	unexplained := p.leavesHole(next)
	if p.Merged > 0 {
		p.closeSlot()
		slots--
	}
	if slots == 0 {
		return
	}
	since := next.Nanos - p.end(p.Last)
	if unexplained {
		p.Hole = [2]int64{p.Last.Nanos, next.Nanos}
		p.notify(Notice{Kind: Filled, Rows: slots, cause: gap, length: time.Duration(since)}, next)
	} else if p.Pace.Count < settled && since > p.Assumed[1]-p.Assumed[0] {
		p.Assumed = [2]int64{p.Last.Nanos, next.Nanos}
	}
	channels := len(p.held)
	for most := int64(max(pieceSamples/channels, 1)); slots > 0 && p.err == nil; slots -= most {
		p.frame = p.frame[:0]
		for range min(slots, most) {
			p.frame = append(p.frame, p.held...)
		}
		if p.c.to.Audio && next.Frames > 1 {
			clear(p.frame)
		}
		p.emit(p.frame)
	}
}

// merge adds a reading to the mean that the next slot will take.
func (p *placer) merge(frame []float32) {
	if p.Merged == 0 {
		clear(p.sums)
		clear(p.counts)
	}
	p.Merged++
	copy(p.held, frame)
	for channel, sample := range frame {
		if !NonFinite(sample) {
			p.sums[channel] += float64(sample)
			p.counts[channel]++
		}
	}
}

// closeSlot gives the next slot the mean of the readings that were merged, if there are any.
func (p *placer) closeSlot() {
	if p.Merged == 0 {
		return
	}
	p.frame, p.Merged = append(p.frame[:0], p.held...), 0
	for channel, count := range p.counts {
		if count > 0 && !p.c.to.Whole {
			p.frame[channel] = float32(p.sums[channel] / float64(count))
		}
	}
	p.Next++
	p.fail(p.c.pass(p.out, p.frame))
}

// emit gives frames the next slots.
func (p *placer) emit(frames []float32) {
	if len(frames) == 0 {
		return
	}
	copy(p.held, frames[len(frames)-len(p.held):])
	p.Next += int64(len(frames) / len(p.held))
	p.fail(p.c.pass(p.out, frames))
}
