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

// takeInTurn is Place for nearly every reading of a steady stream: one ordinary frame, near its slot.
// It takes nothing else, and costs a fraction of the general way. The frame is then a row, which the caller passes on.
func (p *placer) takeInTurn(at timestamp.Time, frame []float32) (taken bool) {
	c := p.c
	if !at.Stated || at.Dated != p.Dated || len(frame) != len(p.held) || at.Nanos <= p.Last.Nanos {
		return false
	}
	ahead := p.position(at.Nanos) - p.Offset
	offset := p.Offset + ahead/smoothing
	if math.Abs(ahead) > 0.45 || math.Abs(offset) > slip {
		return false
	}
	for _, sample := range frame {
		if !(-vast <= sample && sample <= vast) {
			return false
		}
	}
	for channel, sample := range frame {
		p.held[channel], c.last[channel] = sample, sample
	}
	r := reading{mark{at.Nanos, 1, at.Dated}, frame}
	p.History.add(r.digest())
	p.Pace.record(at.Nanos - p.Last.Nanos)
	p.Valued.record(1)
	p.noteStamp(r.mark)
	p.Last, p.Follows.Nanos, p.Offset, c.vast = r.mark, at.Nanos+p.period, offset, false
	p.Next, c.taken = p.Next+1, c.taken+1
	return true
}
