package convert

import (
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// ReadingSink is a Sink that has a say in which readings are placed.
type ReadingSink interface {
	Sink
	// Place hands a reading to the converter's Place, unless it refuses that itself.
	Place(at timestamp.Time, frames []float32)
	// Refuse hears of a reading whose time cannot be read, and which is left out.
	Refuse(error)
	// TakesAny reports whether ordinary readings may be placed without going through Place.
	TakesAny() bool
}

// Readings holds those of one JSON text. Streams can share one, from one goroutine.
type Readings struct {
	signal.Readings
	times []timestamp.Time
}

// Release lets go of the text, and of the buffers that a long one needed.
func (r *Readings) Release() {
	const kept = 1 << 16
	clear(r.Stamps)
	if r.Stamps = r.Stamps[:0]; cap(r.Frames) > kept {
		*r = Readings{}
	}
}

// PlaceReadings places all readings of a text. Unless it is nil, first is the time of those ahead of any timestamp.
// It reports whether any were placed without the sink's Place.
func (c *Converter) PlaceReadings(out ReadingSink, r *Readings, first []byte) (bypassed bool) {
	channels, stamps := c.from.Channels, r.Stamps
	startOf := func(i int) int {
		if i < len(stamps) {
			return stamps[i].Frame * channels
		}
		return len(r.Frames)
	}
	if lead := r.Frames[:startOf(0)]; len(lead) > 0 {
		c.placeLead(out, first, lead)
	}
	newestFirst := c.readTimes(out, r)
	single := !c.to.Whole && len(stamps)*channels == len(r.Frames)
	for i := 0; i < len(stamps); {
		if single && c.placer != nil && c.placer.steady && out.TakesAny() {
			if count := c.placer.placeRun(out, r.times[i:], r.Frames[i*channels:]); count > 0 {
				i, bypassed = i+count, true
				continue
			}
		}
		if frames := r.Frames[startOf(i):startOf(i+1)]; r.times[i].Stated && len(frames) > 0 {
			c.expectsOlder = newestFirst
			out.Place(r.times[i], frames)
			c.expectsOlder = false
		}
		i++
	}
	return bypassed
}

func (c *Converter) placeLead(out ReadingSink, stamp []byte, frames []float32) {
	if stamp == nil {
		out.Place(timestamp.Time{}, frames)
	} else if at, err := c.ParseTime(stamp); err == nil {
		out.Place(at, frames)
	} else {
		out.Refuse(err)
	}
}

// readTimes leaves a time that cannot be read unstated. It judges their order as that of a file is judged.
func (c *Converter) readTimes(out ReadingSink, r *Readings) (newestFirst bool) {
	times, forward, back := r.times[:0], 0, 0
	var before timestamp.Time
	for i := range r.Stamps {
		at, err := c.parser.Parse(r.Stamps[i].Text)
		times = append(times, at)
		switch {
		case err != nil:
			out.Refuse(err)
			continue
		case !before.Stated:
		case at.Nanos > before.Nanos:
			forward++
		case at.Nanos < before.Nanos:
			back++
		}
		before = at
	}
	r.times = times
	return back > 4*forward
}

// placeRun places single frames for as long as they come in turn, and gives the sink their rows at once.
func (p *placer) placeRun(out Sink, times []timestamp.Time, frames []float32) (count int) {
	channels := len(p.held)
	count = p.takeInTurn(times[:min(len(times), max(pieceSamples/channels, 1))], frames)
	if count > 0 {
		out.Rows(frames[:count*channels])
	}
	return count
}
