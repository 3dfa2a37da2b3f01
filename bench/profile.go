package bench

import (
	"cmp"
	"context"
	"time"

	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/kernels"
)

// Profile divides a pulse among the steps of the plan.
type Profile struct {
	// Peak is this core's measured multiply-adds per second.
	Peak float64 `json:"peak_multiply_adds_per_second"`
	// Steps are in the order they run.
	Steps []Step `json:"steps"`
}

// Step is one step's share of one pulse of one stream.
type Step struct {
	Node   string `json:"node"`
	Kernel string `json:"kernel"`
	// Loop is set if the step feeds state back, and so takes one row per stream at a time.
	Loop         bool    `json:"loop"`
	Calls        float64 `json:"calls"`
	Nanoseconds  float64 `json:"ns"`
	MultiplyAdds float64 `json:"multiply_adds"`
	// ShareOfPeak is from 0 to 1.
	ShareOfPeak float64 `json:"share_of_peak"`
	WeightBytes int     `json:"weight_bytes"`
}

// Profile times each step of one core's batch, less the cost of reading the clock. A step's time is
// its median over several slices of the span, so that an interruption is not blamed on it.
func (r *Rig) Profile(ctx context.Context, span Span) (*Profile, error) {
	const slices = 15
	if err := span.check(); err != nil {
		return nil, err
	}
	model, streams := r.pipeline.Model, len(r.lanes[0].places)
	l := &lane{outputs: new(consumer), tape: newTape(r.signal, model.Inputs(), r.load.Pulse), pulseRows: r.load.Pulse}
	engine := newPlanned((*plan.Model)(model), streams, l.outputs)
	l.engine = engine
	l.spread(0, streams, streams)
	if _, err := l.warm(ctx, model); err != nil {
		return nil, err
	}
	if r.load.Silent {
		l.tape.erase()
	}

	infos := (*plan.Model)(model).Steps()
	times, calls := make([][]float64, len(infos)), make([]float64, len(infos))
	slice := Span{(span.Pulses + slices - 1) / slices, span.Duration / slices}
	// Only whole hops give every step its true share.
	stride := model.Hop() / gcd(model.Hop(), r.load.Pulse)
	for range slices {
		counts, start, pulses := engine.worker.StartProfile(), time.Now(), int64(0)
		for ; pulses == 0 || !slice.over(pulses, time.Since(start)); pulses += int64(stride) {
			if err := cmp.Or(ctx.Err(), l.play(stride)); err != nil {
				return nil, err
			}
		}
		played := float64(pulses) * float64(streams)
		for i := range infos {
			times[i] = append(times[i], (float64(counts.Spent[i])-float64(counts.Calls[i])*clockCost())/played)
			calls[i] += float64(counts.Calls[i]) / played / slices
		}
	}

	profile := &Profile{Peak: kernels.Peak()}
	for i, info := range infos {
		step := Step{
			Node: info.Node, Kernel: info.Kernel, Loop: info.Loop, WeightBytes: info.WeightBytes, Calls: calls[i],
			Nanoseconds: max(median(times[i]), 0), MultiplyAdds: info.Work * float64(r.load.Pulse) / float64(model.Hop()),
		}
		if step.Nanoseconds > 0 {
			step.ShareOfPeak = 1e9 * step.MultiplyAdds / step.Nanoseconds / profile.Peak
		}
		profile.Steps = append(profile.Steps, step)
	}
	return profile, nil
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// planned runs streams on a worker of its own, since a Batch does not offer its profile.
type planned struct {
	worker  *plan.Worker
	streams []plan.Stream
}

func newPlanned(model *plan.Model, streams int, outputs plan.Sink) *planned {
	e := &planned{model.NewWorker(), make([]plan.Stream, streams)}
	for i := range e.streams {
		e.streams[i].Init(model, outputs)
	}
	return e
}

func (e *planned) add(stream, input int, words []float32) error {
	return e.worker.Add(&e.streams[stream], input, words)
}

func (e *planned) run() error {
	e.worker.Run()
	return nil // A stream that failed refuses its next rows.
}
