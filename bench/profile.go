package bench

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/plan"
)

// Profile divides a pulse among the steps of the plan.
type Profile struct {
	// Peak is this core's measured multiply-adds per second.
	Peak float64 `json:"peak_multiply_adds_per_second"`
	// IntPeak is the same for bytes, with the instructions that IntKernels names.
	IntPeak    float64 `json:"int_peak_multiply_adds_per_second"`
	IntKernels string  `json:"int_kernels"`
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
	// ShareOfPeak is from 0 to 1. A step on integers has IntPeak for its peak.
	ShareOfPeak float64 `json:"share_of_peak"`
	WeightBytes int     `json:"weight_bytes"`
}

// Profile times each step of one core's batch, less the cost of reading the clock. Only the faster
// half of the span's parts counts, so that an interruption is not blamed on a step.
func (r *Rig) Profile(ctx context.Context, span Span) (*Profile, error) {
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

	// Only whole hops give every step its true share.
	parts, err := l.profile(ctx, engine.worker.StartProfile(), span, model.Hop()/gcd(model.Hop(), r.load.Pulse))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.perPulse, b.perPulse) })
	parts = parts[:(len(parts)+1)/2]

	profile := &Profile{Peak: kernels.Peak(), IntPeak: kernels.IntPeak(), IntKernels: kernels.IntTier()}
	for i, info := range (*plan.Model)(model).Steps() {
		var spent, calls, pulses float64
		for _, p := range parts {
			spent, calls, pulses = spent+float64(p.spent[i]), calls+float64(p.calls[i]), pulses+float64(p.pulses)*float64(streams)
		}
		step := Step{
			Node: info.Node, Kernel: info.Kernel, Loop: info.Loop, WeightBytes: info.WeightBytes, Calls: calls / pulses,
			Nanoseconds: max(spent-calls*clockCost(), 0) / pulses, MultiplyAdds: info.Work * float64(r.load.Pulse) / float64(model.Hop()),
		}
		peak := profile.Peak
		if info.Integer {
			peak = profile.IntPeak
		}
		if step.Nanoseconds > 0 {
			step.ShareOfPeak = 1e9 * step.MultiplyAdds / step.Nanoseconds / peak
		}
		profile.Steps = append(profile.Steps, step)
	}
	return profile, nil
}

// A part is a stretch of a profiled run, with each step's time and calls.
type part struct {
	pulses   int64
	perPulse time.Duration
	spent    []time.Duration
	calls    []int
}

// profile plays the span in parts, which are mostly briefer than the system's time slice, yet
// long enough to include the steps that do not run on every hop.
func (l *lane) profile(ctx context.Context, counts *plan.Profile, span Span, stride int) (parts []part, err error) {
	const fewestStrides, maxParts = 16, 4000
	shortest := max(time.Millisecond, span.Duration/maxParts)
	for start, total := time.Now(), int64(0); total == 0 || !span.over(total, time.Since(start)); {
		begun, pulses := time.Now(), int64(0)
		for ; pulses < fewestStrides*int64(stride) || time.Since(begun) < shortest; pulses += int64(stride) {
			if err := cmp.Or(ctx.Err(), l.play(stride)); err != nil {
				return nil, err
			}
		}
		parts = append(parts, part{pulses, time.Since(begun) / time.Duration(pulses), slices.Clone(counts.Spent), slices.Clone(counts.Calls)})
		clear(counts.Spent)
		clear(counts.Calls)
		total += pulses
	}
	return parts, nil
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
