package live

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/cmd/internal/inspect"
	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

// Service is a *stream.Service or a *natsdurable.Worker.
type Service interface {
	Load() stream.Load
	IDs() []string
	// Settings returns nil if another process serves the id.
	Settings(id string) pulse.Settings
}

// Pipeline is one served model, and where to find what it does.
type Pipeline struct {
	Name   string
	Model  *pulse.Model
	Inputs []stream.Input
	// Outputs and Served have an entry for each of the model's outputs, or none.
	Outputs []offline.Signal
	Served  []stream.Output
	// In and Out are its prefixes on Conn.
	In, Out string
	Conn    *nats.Conn
	Durable bool
	Service Service
	// Problem says why the service cannot do its work, or returns nil.
	Problem    func() error
	StandingBy func() bool
	Meter      *Meter
	Journal    *Journal
}

// A view is what the viewers of one pipeline share.
type view struct {
	Pipeline
	model inspect.Summary

	mutex  sync.Mutex
	listed time.Time
	ids    []string // sorted
}

// description is what a browser is told of a pipeline, once.
type description struct {
	In      string          `json:"in"`
	Out     string          `json:"out"`
	Durable bool            `json:"durable"`
	Model   inspect.Summary `json:"model"`
	Outputs []output        `json:"outputs"`
	// Hears says that the first input is sound.
	Hears    bool           `json:"hears"`
	Settings pulse.Settings `json:"settings"`
}

// An output says how to show a port. Row i lies at Start + i×Interval on the events' clock.
type output struct {
	Name     string   `json:"name"`
	Start    float64  `json:"start"`
	Interval float64  `json:"interval"`
	Labels   []string `json:"labels,omitempty"`
	Sound    bool     `json:"sound"`
	Captions bool     `json:"captions"`
}

// overview is a pipeline's state at one moment.
type overview struct {
	listing
	Problem     string  `json:"problem,omitempty"`
	StandingBy  bool    `json:"standing_by"`
	QueuedBytes int64   `json:"queued_bytes"`
	LagMS       float64 `json:"lag_ms"`
	// Second is the latency since the last overview, and Latency that of the last few. A feed's first has neither.
	Second  *latency  `json:"second,omitempty"`
	Latency *latency  `json:"latency,omitempty"`
	Watched *location `json:"watched,omitempty"`
}

func newView(p Pipeline) *view {
	if len(p.Inputs) == 0 {
		p.Inputs = make([]stream.Input, len(p.Model.Inputs()))
	}
	r := inspect.Describe(&pipeline.Pipeline{Name: p.Name, Model: p.Model, Inputs: p.Inputs})
	v := &view{Pipeline: p, model: r.Summary}
	p.Journal.beginTraces(v)
	return v
}

func (v *view) describe() description {
	d := description{
		In: v.In, Out: v.Out, Durable: v.Durable, Model: v.model, Settings: v.Model.Settings(),
		Hears: v.Inputs[0].Audio || stream.RateOf(v.Inputs[0]).Hertz() >= signal.LowestSoundRate && v.Model.Inputs()[0].Width() == 1,
	}
	for i, port := range v.Model.Outputs() {
		out := output{Name: port.Name, Captions: port.Captions, Sound: i < len(v.Served) && v.Served[i].Audio}
		if i < len(v.Outputs) {
			out.Start, out.Interval, out.Labels = v.Outputs[i].Start, v.Outputs[i].Interval, v.Outputs[i].Labels
		}
		d.Outputs = append(d.Outputs, out)
	}
	return d
}

func (v *view) overview(watched *watch) *overview {
	load := v.Service.Load()
	o := &overview{listing: v.list(""), StandingBy: v.StandingBy(), QueuedBytes: load.QueuedBytes, LagMS: 1000 * load.Lag.Seconds()}
	if err := v.Problem(); err != nil {
		o.Problem = fault.Text(err)
	}
	if watched != nil {
		o.Watched = watched.locate()
	}
	return o
}
