package bench

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
)

// Span says how long to measure.
type Span struct {
	// Pulses, if set, is the number of pulses of each stream, and Duration is ignored.
	Pulses   int
	Duration time.Duration
}

func (s Span) check() error {
	if s.Pulses < 0 || s.Pulses == 0 && s.Duration <= 0 {
		return fault.New(fault.BadOption, "a measurement needs a positive duration or number of pulses, not %v and %d", s.Duration, s.Pulses)
	}
	return nil
}

func (s Span) over(pulses int64, elapsed time.Duration) bool {
	if s.Pulses > 0 {
		return pulses >= int64(s.Pulses)
	}
	return elapsed >= s.Duration
}

// A tally is what one lane measured.
type tally struct {
	work, latency histogram
	pulses, late  int64
	elapsed       time.Duration
	err           error
}

// Measure plays pulses back to back.
func (r *Rig) Measure(ctx context.Context, span Span) (Result, error) {
	if err := span.check(); err != nil {
		return Result{}, err
	}
	group := pulsesPerSample(r.batchTime)
	result, _, err := r.onEachLane(func(l *lane, t *tally) {
		var pulses int64
		var before time.Duration
		for start := time.Now(); t.err == nil && !span.over(pulses, before); {
			n := group
			if span.Pulses > 0 {
				n = min(n, span.Pulses-int(pulses))
			}
			err := l.play(n)
			now := time.Since(start) // It ends this sample and starts the next, so no time goes uncounted.
			t.work.record(now-before, n*len(l.places))
			before, pulses = now, pulses+int64(n)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				t.err = err
			}
		}
		t.pulses, t.elapsed = pulses*int64(len(l.places)), before
	})
	result.PulsesPerSample = group
	return result, err
}

// Pace plays each pulse when the clock says that its signal has arrived. The schedule never slips,
// so a stall shows in the latency of every pulse that it delays.
func (r *Rig) Pace(ctx context.Context, span Span) (Result, error) {
	if err := span.check(); err != nil {
		return Result{}, err
	}
	period := r.pulseNanoseconds()
	if period == 0 {
		return Result{}, fault.New(fault.BadOption, "real time needs the input's rate, which %s does not state; give --rate", r.pipeline.Name)
	}
	result, total, err := r.onEachLane(func(l *lane, t *tally) {
		streams, start := len(l.places), time.Now()
		for pulse := int64(0); t.err == nil && !span.over(pulse, t.elapsed); pulse++ {
			due := time.Duration(float64(pulse+1) * period)
			begun := time.Since(start)
			for ; begun < due && ctx.Err() == nil; begun = time.Since(start) {
				time.Sleep(min(due-begun, 100*time.Millisecond))
			}
			t.err = cmp.Or(ctx.Err(), l.play(1))
			t.elapsed = time.Since(start)
			t.work.record(t.elapsed-begun, streams)
			t.latency.record(t.elapsed-due, 1)
			t.pulses += int64(streams)
			if float64(t.elapsed-due) > period {
				t.late += int64(streams)
			}
		}
	})
	result.PulsesPerSample, result.Paced = 1, &Paced{total.latency.times(), total.late}
	return result, err
}

// pulseNanoseconds returns how long one pulse's signal lasts, or 0 if that is not known.
func (r *Rig) pulseNanoseconds() float64 {
	if rate := stream.RateOf(r.pipeline.Inputs[0]).Hertz(); rate > 0 {
		return 1e9 * float64(r.load.Pulse) / rate
	}
	return 0
}

// onEachLane runs the lanes at once, and adds up their tallies and the process's allocations.
func (r *Rig) onEachLane(run func(*lane, *tally)) (Result, tally, error) {
	tallies := make([]tally, len(r.lanes))
	begin := make(chan struct{})
	var others sync.WaitGroup
	guarded := func(i int) {
		defer fault.Recover(&tallies[i].err)
		run(r.lanes[i], &tallies[i])
	}
	for i, l := range r.lanes {
		tallies[i].work, tallies[i].latency, l.outputs.rows = newHistogram(), newHistogram(), 0
		if i > 0 {
			others.Go(func() { <-begin; guarded(i) })
		}
	}
	time.Sleep(time.Microsecond) // A goroutine's first sleep allocates its timer.
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	close(begin)
	guarded(0)
	others.Wait()
	runtime.ReadMemStats(&after)

	total := tallies[0]
	for _, t := range tallies[1:] {
		total.work.Merge(t.work.Histogram)
		total.latency.Merge(t.latency.Histogram)
		total.pulses, total.late = total.pulses+t.pulses, total.late+t.late
		total.elapsed, total.err = max(total.elapsed, t.elapsed), cmp.Or(total.err, t.err)
	}
	if total.err != nil {
		return Result{}, total, total.err
	}
	return r.summarise(total, after.Mallocs-before.Mallocs), total, nil
}

func (r *Rig) summarise(total tally, allocs uint64) Result {
	model := r.pipeline.Model
	result := Result{
		Model: r.pipeline.Name, Kernels: model.Kernels(), StateBytes: model.StateBytes(),
		Pulse: r.load.Pulse, Streams: r.load.Streams, Cores: r.load.Cores,
		PerPulse: total.work.times(), Pulses: total.pulses, Allocs: allocs,
		PulsesPerSecond: float64(total.pulses) / max(total.elapsed, 1).Seconds(),
		// The count is the whole process's, and the Go runtime makes a stray allocation now and then.
		AllocsPerPulse: math.Round(100*float64(allocs)/float64(total.pulses)) / 100,
	}
	for _, l := range r.lanes {
		result.OutputRows += l.outputs.rows
	}
	if period := r.pulseNanoseconds(); period > 0 && result.PerPulse.Mean > 0 {
		result.RealTimeFactor, result.StreamsPerCore = result.PerPulse.Mean/period, period/result.PerPulse.Mean*float64(len(r.lanes))/float64(r.load.Cores)
	}
	return result
}
