package convert

import (
	"math"
	"slices"
)

// A Divide finds the row at which the readings that came after some moment begin, such as a change of
// settings. Those from before may still wait, and the last of them is held until the next.
// It is saved as it stands, so its fields' names are part of the format of saved streams.
type Divide struct {
	// Found says that Row is final.
	Found bool
	Row   int64
	// Newest is the time of the last reading that continued the stream. Waiting holds those of the readings in each queue.
	Newest  int64
	Waiting [3]span
}

type span struct{ From, Until int64 }

func (q *queue) span() span {
	if q.len() == 0 {
		return span{}
	}
	s := span{math.MaxInt64, math.MinInt64}
	for _, m := range q.marks {
		s = span{min(s.From, m.Nanos), max(s.Until, m.Nanos+1)}
	}
	return s
}

// Divide marks this moment, at which the caller has come to the given row. The converter may be nil.
func (c *Converter) Divide(row int64) Divide {
	if c == nil || c.placer == nil {
		return Divide{Found: true, Row: row}
	}
	p := c.placer
	d := Divide{Row: row, Newest: math.MinInt64, Waiting: [3]span{p.pending.span(), p.suspects.span(), p.backlog.span()}}
	if front, exists := p.front(); exists {
		d.Newest = front.Nanos
	}
	return d
}

func (d *Divide) queueOf(nanos int64) int {
	return slices.IndexFunc(d.Waiting[:], func(s span) bool { return s.From <= nanos && nanos < s.Until })
}

// BeforeRows is for a sink's Rows, which start at the given row. Those of a gap are of the reading before it.
func (d *Divide) BeforeRows(c *Converter, row int64) {
	if d.Found {
		return
	}
	d.Row, d.Found = row, true
	if p := c.placer; p != nil {
		giving := p.Last
		if p.giving.Frames > 0 {
			giving = p.giving
		}
		d.Found = giving.Nanos > d.Newest && d.queueOf(giving.Nanos) < 0
	}
}

// AtStart is for a notice of the kind Restart or Resume, after which times say nothing of what came first.
func (d *Divide) AtStart(n Notice, row int64) {
	if d.Found {
		return
	}
	if queue := d.queueOf(n.stamp.Nanos); queue >= 0 {
		d.Newest = d.Waiting[queue].Until - 1
	} else {
		d.Row, d.Found = row, true
	}
}
