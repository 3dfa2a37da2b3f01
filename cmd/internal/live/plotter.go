package live

import (
	"slices"

	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// A plotter turns one stream's results into the points of its plots.
type plotter struct {
	view     *view
	reducers map[string]*reducer // by output
}

// newPlotter's emit must not keep the point.
func newPlotter(v *view, emit func(output string, p *point)) plotter {
	reducers := map[string]*reducer{}
	for name, port := range v.model.Outputs {
		reducers[name] = newReducer(port.Hertz, func(p *point) { emit(name, p) })
	}
	return plotter{v, reducers}
}

// plot ignores events. A status completes the open points, since no more rows may come.
func (p plotter) plot(r *stream.Result) {
	if r.Output == stream.StatusOutput {
		p.flush()
	}
	reducer := p.reducers[r.Output]
	if reducer == nil || r.Rows == 0 {
		return
	}
	port := p.view.model.Outputs[r.Output]
	step, rows, data := inOwnForm(r, port.Hertz, (&pulse.Tensor{Shape: port.Row}).Len())
	if rows > 0 {
		reducer.clock, reducer.epoch = r.Clock, p.view.epochOf(r, step)
		reducer.add(step, rows, data)
	}
}

func (p plotter) flush() {
	for _, reducer := range p.reducers {
		reducer.flush()
	}
}

// epochOf returns the Unix time at which the events' clock stood at 0, or 0 if the stream has no dates.
func (v *view) epochOf(r *stream.Result, step int64) float64 {
	hertz := v.model.Outputs[r.Output].Hertz
	if r.At.IsZero() || hertz == 0 {
		return 0
	}
	seconds := r.Clock + float64(step)/hertz
	if i := slices.IndexFunc(v.Outputs, func(out offline.Signal) bool { return out.Name == r.Output }); i >= 0 {
		seconds += v.Outputs[i].Start
	}
	return float64(r.At.UnixMicro())/1e6 - seconds
}
