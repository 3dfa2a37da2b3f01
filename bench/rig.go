package bench

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// Workload says what to run. The zero value is one stream on one core, at the model's hop.
type Workload struct {
	// Pulse is the rows of the first input per pulse.
	Pulse int
	// Streams are shared out among Cores goroutines, each of which has one batch. With fewer streams than
	// cores, each stream may use its share of them.
	Streams, Cores int
	// Silent turns the signal to zeros after the warm-up. State then decays, as it does when a
	// line is muted, which is where denormal numbers arise.
	Silent bool
}

// Rig is a set of warm streams, which can be measured again and again.
type Rig struct {
	pipeline *pipeline.Pipeline
	signal   Signal
	load     Workload
	lanes    []*lane
	// batchTime is roughly the time of one pulse of a lane.
	batchTime time.Duration
}

// NewRig opens streams of p, and plays signal to them until they are past their start-up.
func NewRig(ctx context.Context, p *pipeline.Pipeline, signal Signal, load Workload) (*Rig, error) {
	load.Pulse, load.Streams, load.Cores = cmp.Or(load.Pulse, p.Model.Hop()), cmp.Or(load.Streams, 1), cmp.Or(load.Cores, 1)
	ports := p.Model.Inputs()
	if err := cmp.Or(load.check(p.Model), signal.check(ports)); err != nil {
		return nil, err
	}
	r := &Rig{pipeline: p, signal: signal, load: load}
	tape := newTape(signal, ports, load.Pulse)
	lanes := min(load.Cores, load.Streams)
	for i := range lanes {
		first, end := i*load.Streams/lanes, (i+1)*load.Streams/lanes
		l := &lane{outputs: new(consumer), tape: tape, pulseRows: load.Pulse}
		l.engine = newLibrary(p.Model, end-first, (i+1)*load.Cores/lanes-i*load.Cores/lanes, l.outputs)
		l.spread(first, end-first, load.Streams)
		var err error
		r.batchTime, err = l.warm(ctx, p.Model)
		if err != nil {
			return nil, err
		}
		r.lanes = append(r.lanes, l)
	}
	if load.Silent {
		tape.erase()
	}
	debug.FreeOSMemory() // Loading leaves garbage, which must not be cleared up during a measurement.
	return r, nil
}

func (w Workload) check(model *pulse.Model) error {
	const maxStreams, maxStateBytes = 1 << 20, 1 << 31
	maxRows := int64(maxValues)
	for _, port := range model.Inputs() {
		maxRows = min(maxRows, maxValues*port.Per/port.Rows/int64(port.Width()))
	}
	streams := min(maxStreams, maxStateBytes/int64(max(model.StateBytes(), 1)))
	switch {
	case w.Pulse < 1 || int64(w.Pulse) > maxRows:
		return fault.New(fault.BadOption, "the pulse is %d steps; for this model it must be from 1 to %d", w.Pulse, maxRows)
	case w.Streams < 1 || int64(w.Streams) > streams:
		return fault.New(fault.BadOption, "%d streams were asked for; for this model there must be from 1 to %d", w.Streams, streams)
	case w.Cores < 1 || w.Cores > runtime.GOMAXPROCS(0):
		return fault.New(fault.BadOption, "%d cores were asked for; this process can use from 1 to %d", w.Cores, runtime.GOMAXPROCS(0))
	}
	return nil
}

func (s Signal) check(ports []pulse.Port) error {
	if len(s) != len(ports) {
		return fault.New(fault.InputShape, "the model has %d inputs, but the signal has %d", len(ports), len(s))
	}
	for i, port := range ports {
		if (port.Type == pulse.Float32) != (s[i].Type == pulse.Float32) {
			return fault.New(fault.InputShape, "input %q takes %v, but its signal is %v", port.Name, port.Type, s[i].Type)
		}
	}
	if s.length(ports) == 0 {
		return fault.New(fault.InputLength, "the signal is too short to play; it needs a row for every input")
	}
	return nil
}
