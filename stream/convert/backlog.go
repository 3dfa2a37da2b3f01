package convert

import (
	"cmp"
	"slices"
)

// A device that uploads its backlog may send the newest reading first. Readings are therefore held while
// their times fall, and are placed oldest first once they meet the stream, stop falling, or stop coming.

const (
	// A backlog is placed once it has so many readings, or would make so many values.
	mostBacklog       = 1 << 16
	mostBacklogValues = 1 << 19
	// surelyFalling is how often times must have fallen to be more than one late reading.
	surelyFalling = 2
)

// A backlog holds readings in the order in which they came.
type backlog struct {
	queue
	// Top is the time from which they have fallen, and Bottom the earliest.
	Top, Bottom int64
	// Falls counts the readings that were earlier than all before, and Level the latest in a row that were not.
	Falls, Level int64
	// Values is about how many they will make, with their gaps filled.
	Values int64
}

// take is the first step of every reading that is not in turn.
func (p *placer) take(r reading) {
	b := &p.backlog
	if b.len() > 0 && p.remembers(r) {
		p.receiveFrames(r)
		return
	}
	if b.len() > 0 && !p.extendsBacklog(r.mark) {
		p.placeBacklog()
	}
	switch {
	case b.len() > 0 && r.Nanos < b.Bottom:
		filled := min((b.Bottom-p.end(r.mark))/p.period, int64(max(shortRows, p.c.to.FillGaps)))
		b.Bottom, b.Falls, b.Level, b.Values = r.Nanos, b.Falls+1, 0, b.Values+max(filled, 0)*int64(len(p.held))
	case b.len() > 0:
		b.Level++
	case !p.beginsBacklog(r):
		p.receiveFrames(r)
		return
	case p.c.expectsOlder:
		b.Top, b.Bottom, b.Falls = r.Nanos, r.Nanos, surelyFalling
	default:
		b.Top, b.Bottom, b.Falls = p.Stamp, r.Nanos, 1
	}
	b.marks, b.samples, b.Values = append(b.marks, r.mark), append(b.samples, r.samples...), b.Values+int64(len(r.samples))
	if p.meetsStream(r.mark) || b.len() == mostBacklog || b.Values > mostBacklogValues {
		p.placeBacklog()
	}
}

func (p *placer) beginsBacklog(r reading) bool {
	falls := p.History.Count > 0 && r.Nanos < p.Stamp && p.liesJustBefore(r.mark, p.Stamp)
	// Behind a stream that has run for a while, one reading alone is merely late.
	merelyLate := p.Started && r.Nanos < p.Last.Nanos && p.Next > 1 && p.suspects.len() == 0
	return (p.c.expectsOlder || falls && !merelyLate) && !p.meetsStream(r.mark) && !p.remembers(r)
}

func (p *placer) remembers(r reading) bool { return slices.Contains(p.History.Latest[:], r.digest()) }

// extendsBacklog allows for gaps, jitter and coarse clocks, once times are surely falling.
func (p *placer) extendsBacklog(m mark) bool {
	switch b, sure := &p.backlog, p.backlog.Falls >= surelyFalling; {
	case m.Dated != b.marks[0].Dated:
		return false
	case m.Nanos < b.Bottom:
		return p.liesJustBefore(m, b.Bottom) || sure && b.Bottom-m.Nanos < year
	case m.Nanos == b.Bottom:
		return (sure || p.Shares) && b.Level < remembered
	default:
		return sure && m.Nanos <= b.Top && b.Level < lateReadings
	}
}

func (p *placer) liesJustBefore(m mark, nanos int64) bool {
	return float64(nanos-p.end(m)) <= p.longestShort(m)
}

// meetsStream reports whether a reading is the next after those that have been placed.
func (p *placer) meetsStream(m mark) bool {
	return p.Started && m.Nanos >= p.Last.Nanos && !p.leavesHole(m)
}

// A heldReading was in the backlog or, if received, has been through receive already.
type heldReading struct {
	reading
	received bool
}

func (q *queue) appendTo(all []heldReading, channels int, received bool) []heldReading {
	rest := q.samples
	for _, m := range q.marks {
		size := int(m.Frames) * channels
		all, rest = append(all, heldReading{reading{m, rest[:size]}, received}), rest[size:]
	}
	return all
}

func (p *placer) placeBacklog() {
	b, channels := &p.backlog, len(p.held)
	if b.Falls < surelyFalling {
		for ; b.len() > 0; b.dropHead(channels) {
			p.receiveFrames(b.head(channels))
		}
		*b = backlog{queue: b.queue}
		return
	}
	// The newest readings wait already, since nothing showed what would follow them.
	all := b.appendTo(p.suspects.appendTo(p.pending.appendTo(nil, channels, true), channels, true), channels, false)
	// The very first has even run. The stream begins anew, so that it is judged in its place.
	anew := p.Started && !p.Broken && p.Next == 1 && p.Last.Nanos == b.Top && b.Bottom < b.Top
	if anew {
		all = slices.Insert(all, 0, heldReading{reading{p.Last, slices.Clone(p.held)}, true})
	}
	slices.Reverse(all)
	slices.SortStableFunc(all, func(x, y heldReading) int { return cmp.Compare(x.Nanos, y.Nanos) })
	oldest := mark{b.Bottom, 1, b.marks[0].Dated}
	p.backlog, p.pending, p.suspects = backlog{}, queue{}, queue{}
	if anew {
		p.beginAnew(oldest)
	}
	if !p.Started {
		p.Pace, p.Foreseen = pace{}, false
	}
	for _, one := range all {
		if one.received {
			p.sortIn(one.reading)
		} else {
			p.receiveFrames(one.reading)
		}
	}
}

// beginAnew takes back the time of the only reading that has been placed.
func (p *placer) beginAnew(oldest mark) {
	p.Next = 0
	p.restart(oldest)
	if p.Base == 0 {
		p.Origin = oldest.Nanos
	}
}
