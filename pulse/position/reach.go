package position

import (
	"cmp"
	"math"

	"github.com/pulsed/pulsed/pulse/sym"
)

// Reach says where an expression begins to repeat, in steps of T. The zero value is that of a constant.
type Reach struct {
	start, end float64 // the thresholds of the two gaps
	period     int64   // 0 stands for 1
	// ReadsLength is false if the value at a place is the same at every length.
	ReadsLength bool
	// Obstacle, if set, says why the expression may never repeat. It completes the word "it".
	Obstacle string
}

// TooLong is the obstacle of a reach that is too long to evaluate.
const TooLong = "settles or repeats only after more steps than can be examined"

const (
	curved    = "follows a curve of the position"
	rounded   = "depends on how floats round as the position grows"
	stretched = "compares a position with a share of the length"
)

// Every returns the reach of something that repeats with this period from the start.
func Every(period int64) Reach { return Reach{period: period} }

// Join returns a reach that suits two expressions.
func (r Reach) Join(other Reach) Reach {
	joined := Reach{
		start:       max(r.start, other.start),
		end:         max(r.end, other.end),
		period:      sym.LCM(r.Period(), other.Period()),
		ReadsLength: r.ReadsLength || other.ReadsLength,
		Obstacle:    cmp.Or(r.Obstacle, other.Obstacle),
	}
	if joined.period == 0 || joined.period > maxSteps || joined.start+joined.end > maxSteps {
		return Reach{ReadsLength: joined.ReadsLength, Obstacle: cmp.Or(joined.Obstacle, TooLong)}
	}
	return joined
}

// Start returns how far from the start the expression begins to repeat.
func (r Reach) Start() int64 { return int64(math.Ceil(r.start)) }

// End returns how far before the end it stops.
func (r Reach) End() int64 { return int64(math.Ceil(r.end)) }

// Period returns the steps after which it repeats.
func (r Reach) Period() int64 { return max(r.period, 1) }

// Sufficient returns a length that leaves room for both gaps to pass their thresholds, take every phase, and
// widen once more. Two expressions with this reach that agree at all lengths up to it agree for ever.
// If neither reads the length, that one length is enough.
func (r Reach) Sufficient() int64 { return r.Start() + r.End() + 3*r.Period() }

// Proof completes the reach of expressions with that of the space itself: its sizes and its allowed lengths.
func (s *Space) Proof(r Reach) Reach {
	for _, f := range []sym.Dim{s.sizes[row], s.sizes[column], s.allowed} {
		own := s.reachOf(length, f)
		own.ReadsLength = false
		r = r.Join(own)
	}
	if !s.lag.Finite() {
		return r.Join(Reach{Obstacle: "relates steps however far apart"})
	}
	// The last row need not lie at T.
	r.start, r.end = max(r.start, float64(s.shortest))+s.slack, max(r.end, float64(s.shortest))+s.slack
	return r
}

// reachOf returns the reach of a function of one variable.
func (s *Space) reachOf(v variable, f sym.Dim) Reach {
	if isConstant(f) {
		return Reach{}
	}
	head, period, _ := sym.Tail(f)
	rise, per := sym.Rate(s.sizes[v])
	r := Reach{start: float64(head) / s.rate(v), period: sym.LCM(period, rise) / rise * per, ReadsLength: v == length}
	if !f.Known() || r.period <= 0 {
		r.Obstacle = TooLong
	}
	if v == column && head > 0 {
		r.start += max(s.lag.High, 0)
	} else if v == length {
		r.end = r.start
	}
	return r
}
