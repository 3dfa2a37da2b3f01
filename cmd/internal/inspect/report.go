// Package inspect describes a compiled model: its ports, stages and nodes, with their look-ahead,
// state and work.
package inspect

import (
	"encoding/hex"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// Summary describes a model from outside. Times are left out of its JSON if the input's rate is not known.
type Summary struct {
	Name    string `json:"name"`
	Hash    string `json:"hash"`
	Kernels string `json:"kernels"`
	// Hop is in steps of the first input.
	Hop         int      `json:"hop"`
	HopMS       *float64 `json:"hop_ms,omitempty"`
	StateBytes  int      `json:"state_bytes"`
	WeightBytes int      `json:"weight_bytes"`
	// MultiplyAdds is the work of one stream in one hop.
	MultiplyAdds float64         `json:"multiply_adds"`
	Inputs       map[string]Port `json:"inputs"`
	Outputs      map[string]Port `json:"outputs"`
}

// Report adds what lies inside the model.
type Report struct {
	Summary
	State []State `json:"state"`
	Plan  []Step  `json:"plan"`
	// Explain adds the rest. A bare model has no stages.
	Latency *Latency `json:"latency,omitempty"`
	Stages  []Part   `json:"stages,omitempty"`
	Nodes   []Part   `json:"nodes,omitempty"`
}

// Port describes an input or output.
type Port struct {
	// Index is its place among the model's inputs or outputs.
	Index int `json:"index"`
	Signal
	// Classes names a classifier's scores or, with the Labels that stand for them, the values of its label.
	Classes []string `json:"classes,omitempty"`
	Labels  []int64  `json:"labels,omitempty"`
}

// Signal describes the rows at a port, or those that a stage or node gives.
type Signal struct {
	Type string `json:"type"`
	Row  []int  `json:"row"`
	Axis int    `json:"axis"`
	// It has Steps for every Per steps of the first input.
	Steps int64   `json:"steps"`
	Per   int64   `json:"per"`
	Hertz float64 `json:"rate_hz,omitempty"`
	// Lookahead is the most steps still owed when a long input ends.
	Lookahead   int64    `json:"lookahead"`
	LookaheadMS *float64 `json:"lookahead_ms,omitempty"`
}

// State is one named part of a stream's state.
type State struct {
	Name  string `json:"name"`
	Bytes int    `json:"bytes"`
}

// Step is one kernel call of the plan.
type Step struct {
	Node   string `json:"node"`
	Kernel string `json:"kernel"`
	// Serial is set if the step takes one row of a stream at a time, since it feeds state back.
	Serial       bool    `json:"serial"`
	MultiplyAdds float64 `json:"multiply_adds"`
	WeightBytes  int     `json:"weight_bytes"`
}

// Describe reports what a pipeline's compiled model tells by itself, without the graph.
func Describe(p *pipeline.Pipeline) Report {
	model, rate, hash := p.Model, stream.RateOf(p.Inputs[0]).Hertz(), p.Model.Hash()
	r := Report{State: []State{}, Plan: []Step{}, Summary: Summary{
		Name: p.Name, Hash: hex.EncodeToString(hash[:]), Kernels: model.Kernels(),
		Hop: model.Hop(), HopMS: milliseconds(float64(model.Hop()), rate), StateBytes: model.StateBytes(),
		Inputs: describePorts(model.Inputs(), rate), Outputs: describePorts(model.Outputs(), rate),
	}}
	for name, port := range r.Outputs {
		if port.Index < len(p.Outputs) && p.Outputs[port.Index].Classes != nil {
			port.Classes, port.Labels = p.Outputs[port.Index].Classes.Names, p.Outputs[port.Index].Classes.Labels
			r.Outputs[name] = port
		}
	}
	for _, part := range (*plan.Model)(model).State() {
		r.State = append(r.State, State{part.Name, part.Bytes})
	}
	for _, step := range (*plan.Model)(model).Steps() {
		r.Plan = append(r.Plan, Step{step.Node, step.Kernel, step.Loop, step.Work, step.WeightBytes})
		r.MultiplyAdds += step.Work
		r.WeightBytes += step.WeightBytes
	}
	return r
}

func describePorts(ports []pulse.Port, rate float64) map[string]Port {
	described := map[string]Port{}
	for i, port := range ports {
		described[port.Name] = Port{Index: i, Signal: describeSignal(port, rate)}
	}
	return described
}

func describeSignal(port pulse.Port, rate float64) Signal {
	hertz, row := rate*float64(port.Rows)/float64(max(port.Per, 1)), []int{}
	if port.Type != pulse.Events {
		row = append(row, port.Row...)
	}
	return Signal{
		Type: port.Type.String(), Row: row, Axis: port.Axis, Steps: port.Rows, Per: port.Per,
		Hertz: hertz, Lookahead: port.Lookahead, LookaheadMS: milliseconds(float64(port.Lookahead), hertz),
	}
}

func milliseconds(steps, hertz float64) *float64 {
	if hertz == 0 {
		return nil
	}
	return new(1000 * steps / hertz)
}
