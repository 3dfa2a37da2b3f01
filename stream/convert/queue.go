package convert

import (
	"math"
	"slices"
)

// A mark is a reading without its samples.
type mark struct {
	Nanos  int64
	Frames int32
	Dated  bool
}

// A reading is one frame, or a block of them, with the time of the first.
type reading struct {
	mark
	samples []float32
}

// digest tells a repeat from another reading. It is never 0.
func (r reading) digest() uint32 { return digestOf(r.Nanos, r.samples) }

func digestOf(nanos int64, samples []float32) uint32 {
	const prime, enough = 0x9E37_79B9_7F4A_7C15, 64
	sum := uint64(nanos) * prime
	for _, sample := range samples[:min(len(samples), enough)] {
		sum = (sum>>29 ^ sum ^ uint64(math.Float32bits(sample))) * prime
	}
	return uint32(sum>>32) | 1
}

// A queue holds copies of readings, in the order of their times.
type queue struct {
	marks   []mark
	samples []float32
}

func (q *queue) len() int { return len(q.marks) }

func (q *queue) newest() mark { return q.marks[len(q.marks)-1] }

func (q *queue) head(channels int) reading {
	return reading{q.marks[0], q.samples[:int(q.marks[0].Frames)*channels]}
}

func (q *queue) insert(r reading, channels int) {
	i, at := len(q.marks), len(q.samples)
	for i > 0 && q.marks[i-1].Nanos > r.Nanos {
		i--
		at -= int(q.marks[i].Frames) * channels
	}
	q.marks, q.samples = slices.Insert(q.marks, i, r.mark), slices.Insert(q.samples, at, r.samples...)
}

func (q *queue) dropHead(channels int) {
	const keptSamples = 1 << 12
	q.samples = slices.Delete(q.samples, 0, int(q.marks[0].Frames)*channels)
	q.marks = slices.Delete(q.marks, 0, 1)
	if len(q.marks) == 0 && cap(q.samples) > keptSamples {
		q.samples = nil
	}
}

// history remembers the digests of the latest readings. Of each older group it keeps the first, and one bit for each of the rest.
type history struct {
	Count  int64
	Latest [remembered]uint32
	Firsts [groups]uint32
	Bits   [groups]uint64
}

const (
	remembered = 128
	groups     = 64
	groupSize  = 32
)

func bitOf(digest uint32) uint64 { return 1 << (digest >> 26) }

func (h *history) add(digest uint32) {
	group := uint64(h.Count) / groupSize % groups
	h.Latest[uint64(h.Count)%remembered] = digest
	if h.Count%groupSize == 0 {
		h.Firsts[group], h.Bits[group] = digest, 0
	}
	h.Bits[group] |= bitOf(digest)
	h.Count++
}

// A pace is a device's usual time from one reading to the next: the lower median of the latest few.
type pace struct {
	Steps [7]int64
	Count int64
	Usual int64
}

// settled is how many steps it takes to tell a slow device from a gap.
const settled = 3

// record takes a step that leaves the usual one as it is.
func (p *pace) record(step int64) {
	p.Steps[uint64(p.Count)%uint64(len(p.Steps))] = step
	p.Count++
}

func (p *pace) recordMany(step, times int64) {
	kept := min(times, int64(len(p.Steps)))
	p.Count += times - kept
	for range kept {
		p.record(step)
	}
}

func (p *pace) add(step int64) {
	p.record(step)
	if near := p.Usual / 8; p.Count > int64(len(p.Steps)) && p.Usual-near <= step && step <= p.Usual+near {
		return
	}
	sorted := p.Steps
	known := sorted[:min(p.Count, int64(len(sorted)))]
	slices.Sort(known)
	p.Usual = known[(len(known)-1)/2]
}
