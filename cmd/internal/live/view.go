package live

import (
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/cmd/internal/inspect"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// maxListed bounds the ids sent to a browser. Any other stream can still be watched by its id.
const maxListed = 1000

// Service is a *stream.Service or a *natsdurable.Worker.
type Service interface {
	Load() stream.Load
	IDs() []string
}

// Pipeline is one served model, and where to find what it does.
type Pipeline struct {
	Name   string
	Model  *pulse.Model
	Inputs []stream.Input
	// In and Out are its prefixes on Conn.
	In, Out string
	Conn    *nats.Conn
	Durable bool
	Service Service
	Meter   *Meter
}

// A view is what the viewers of one pipeline share.
type view struct {
	Pipeline
	model inspect.Summary

	mutex  sync.Mutex
	listed time.Time
	ids    []string
}

// description is what a browser is told of a pipeline, once.
type description struct {
	In      string          `json:"in"`
	Out     string          `json:"out"`
	Durable bool            `json:"durable"`
	Model   inspect.Summary `json:"model"`
}

// overview is a pipeline's state at one moment.
type overview struct {
	Connected   bool     `json:"connected"`
	Open        int      `json:"open"`
	Streams     []string `json:"streams"`
	QueuedBytes int64    `json:"queued_bytes"`
	LagMS       float64  `json:"lag_ms"`
	// Latency is nil in a feed's first overview, when nothing has been measured yet.
	Latency *latency `json:"latency,omitempty"`
}

func newView(p Pipeline) *view {
	inputs := p.Inputs
	if len(inputs) == 0 {
		inputs = make([]stream.Input, len(p.Model.Inputs()))
	}
	r := inspect.Describe(&pipeline.Pipeline{Name: p.Name, Model: p.Model, Inputs: inputs})
	return &view{Pipeline: p, model: r.Summary}
}

func (v *view) describe() description { return description{v.In, v.Out, v.Durable, v.model} }

func (v *view) overview(latency *latency) *overview {
	ids, load := v.streams(), v.Service.Load()
	return &overview{
		Connected: v.Conn.IsConnected(), Open: load.Streams, Streams: ids,
		QueuedBytes: load.QueuedBytes, LagMS: 1000 * load.Lag.Seconds(), Latency: latency,
	}
}

// streams shares one listing among the viewers, since making it holds the service's lock.
func (v *view) streams() []string {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if time.Since(v.listed) > overviewInterval/2 {
		ids := v.Service.IDs()
		slices.Sort(ids)
		v.ids, v.listed = append([]string{}, ids[:min(len(ids), maxListed)]...), time.Now()
	}
	return v.ids
}
