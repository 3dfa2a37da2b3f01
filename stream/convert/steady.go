package convert

import (
	"math"

	"github.com/pulsed/pulsed/stream/timestamp"
)

// isSteady reports whether readings have been coming one for each row, and nothing waits.
func (p *placer) isSteady() bool {
	c, off := p.c, distance(p.Pace.Usual, p.period)
	return p.Started && !p.Broken && !p.Learning && !p.Foreseen && !p.Shares && !p.Replay.Seen && p.Drops == 0 && p.Merged == 0 &&
		p.pending.len() == 0 && p.suspects.len() == 0 && p.backlog.len() == 0 && p.Last.Frames == 1 && p.Pace.Count >= settled && off <= p.period/8 &&
		p.rated() && p.spacing() == p.grid && c.resampler == nil && !c.to.Audio && !c.mending && p.Valued.Usual == 1 && len(c.waiting) == 0
}

// takeInTurn is Place for nearly every reading of a steady stream: one ordinary frame, near its slot. It takes
// readings for as long as they are such, at a fraction of the cost. Their frames are then rows, which the caller passes on.
func (p *placer) takeInTurn(times []timestamp.Time, frames []float32) (count int) {
	channels, last, offset := len(p.held), p.Last.Nanos, p.Offset
	slots, per := p.grid.Terms()
	slot, even := p.Start+lengthOf(p.Next, p.grid), p.period*slots == per*second
	wholeStep := int64(math.MinInt64) // A step that has been seen already cannot show a finer grain.
	for ; count < len(times); count++ {
		at, frame := &times[count], frames[count*channels:][:channels]
		ahead := float64(float64(at.Nanos-slot)*p.slotsPerNano) - offset
		smoothed := offset + ahead/smoothing
		if !at.Stated || at.Dated != p.Dated || at.Nanos <= last || math.Abs(ahead) > 0.45 || math.Abs(smoothed) > slip || !areOrdinary(frame) {
			break
		}
		p.History.add(digestOf(at.Nanos, frame))
		p.Pace.record(at.Nanos - last)
		if at.Nanos-p.Stamp == wholeStep {
			p.Stamp, p.Unshared = at.Nanos, p.Unshared+1
		} else {
			wholeStep = at.Nanos - p.Stamp
			p.noteStamp(mark{Nanos: at.Nanos, Frames: 1})
		}
		last, offset, slot = at.Nanos, smoothed, slot+p.period
		if !even {
			slot = p.Start + lengthOf(p.Next+int64(count)+1, p.grid)
		}
	}
	if count == 0 {
		return 0
	}
	copy(p.held, frames[(count-1)*channels:])
	copy(p.c.last, p.held)
	p.Valued.recordMany(1, int64(count))
	p.Last, p.Follows.Nanos, p.Offset, p.c.vast = mark{last, 1, p.Dated}, last+p.period, offset, false
	p.Next, p.c.taken = p.Next+int64(count), p.c.taken+int64(count)
	return count
}

func areOrdinary(frame []float32) bool {
	for _, sample := range frame {
		if !(-vast <= sample && sample <= vast) {
			return false
		}
	}
	return true
}
