package live

import (
	"math"
	"sync/atomic"
	"time"
)

// Buckets rise by 9% each, from a microsecond to over a minute.
const (
	bucketsPerOctave = 8
	latencyBuckets   = 26*bucketsPerOctave + 1
)

// Meter counts a pipeline's latencies while the page is open. The zero value is ready to use.
type Meter struct {
	viewers atomic.Int32
	counts  [latencyBuckets]atomic.Uint32
}

// Tap returns a latency hook that feeds both next and the meter.
func (m *Meter) Tap(next func(time.Duration)) func(time.Duration) {
	return func(d time.Duration) {
		next(d)
		if m.viewers.Load() > 0 {
			octaves := math.Log2(max(float64(d)/float64(time.Microsecond), 1))
			m.counts[min(int(math.Ceil(octaves*bucketsPerOctave)), latencyBuckets-1)].Add(1)
		}
	}
}

// A latencyReader is one viewer's place in a meter's counts.
type latencyReader struct {
	meter *Meter
	seen  [latencyBuckets]uint32
	since time.Time
}

// latency describes an interval. Each time is its bucket's upper edge, and 0 if there were no messages.
type latency struct {
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
	Max       float64 `json:"max_ms"`
}

func (m *Meter) open() *latencyReader {
	reader := &latencyReader{meter: m}
	reader.next()
	m.viewers.Add(1)
	return reader
}

func (r *latencyReader) close() { r.meter.viewers.Add(-1) }

// next describes the time since it was last called.
func (r *latencyReader) next() latency {
	var fresh [latencyBuckets]uint32
	var total float64
	for i := range fresh {
		count := r.meter.counts[i].Load()
		fresh[i], r.seen[i] = count-r.seen[i], count // The difference survives a wrap-around.
		total += float64(fresh[i])
	}
	elapsed := max(time.Since(r.since), time.Millisecond)
	r.since = time.Now()
	if total == 0 {
		return latency{}
	}
	quantile := func(share float64) float64 {
		bucket := 0
		for below := float64(fresh[0]); below < share*total; below += float64(fresh[bucket]) {
			bucket++
		}
		return math.Exp2(float64(bucket)/bucketsPerOctave) / 1000
	}
	return latency{PerSecond: total / elapsed.Seconds(), P50: quantile(0.5), P99: quantile(0.99), Max: quantile(1)}
}
