package live

import (
	"slices"
	"strings"

	"github.com/pulsed/pulsed/stream"
)

const (
	// Only a few streams are traced, since each of their rows costs time.
	tracedStreams, traceBytes = 32, 256 << 10
	// pointBytes is the size of a heardPoint, without its columns.
	pointBytes = 88
)

type heardPoint struct {
	point
	heard int64
}

// A ring keeps an output's last points. It allocates nothing once it has been full.
type ring struct {
	points []heardPoint
	added  int
}

func (r *ring) add(p *point, heard int64) {
	slot := &r.points[r.added%len(r.points)]
	p.copyTo(&slot.point)
	slot.heard = heard
	r.added++
}

// A trace is the last stretch of one stream's plots, for a viewer who comes late.
type trace struct {
	plotter
	rings map[string]*ring
	heard int64
}

func newTrace(v *view) *trace {
	t := &trace{rings: map[string]*ring{}}
	t.plotter = newPlotter(v, func(output string, p *point) {
		r := t.rings[output]
		if r == nil {
			r = &ring{points: make([]heardPoint, max(traceBytes/len(t.reducers)/(pointBytes+8*len(p.Low)), 1))}
			t.rings[output] = r
		}
		r.add(p, t.heard)
	})
	return t
}

func (t *trace) clear() {
	t.flush()
	for _, r := range t.rings {
		r.added = 0
	}
}

// results returns copies of the points, each output's in order.
func (t *trace) results() (all []result) {
	for output, r := range t.rings {
		all = slices.Grow(all, min(r.added, len(r.points)))
		for i := max(r.added-len(r.points), 0); i < r.added; i++ {
			kept := &r.points[i%len(r.points)]
			all = append(all, result{Output: output, Point: kept.clone(), Heard: kept.heard})
		}
	}
	return all
}

// traces holds the traces of the streams that began last, by id.
type traces map[string]*trace

// of returns the trace of a result's stream, or nil. Only a stream's first rows take a trace from another
// stream, the one that has been silent longest, or else a large fleet would pass them round with each result.
func (ts traces) of(r *stream.Result, v *view) *trace {
	t := ts[r.Stream]
	switch {
	case t != nil || r.Rows == 0:
		return t
	case len(ts) < tracedStreams:
		t = newTrace(v)
	case r.Step > 0:
		return nil
	default:
		var stalest string
		for id, other := range ts {
			if t == nil || other.heard < t.heard {
				stalest, t = id, other
			}
		}
		delete(ts, stalest)
		t.clear()
	}
	ts[strings.Clone(r.Stream)] = t
	return t
}
