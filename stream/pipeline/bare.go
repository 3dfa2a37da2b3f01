package pipeline

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/stream"
)

// FromONNX is Load for a model that has been read already.
func FromONNX(name string, file *onnx.File, opts Options) (_ *Pipeline, err error) {
	defer fault.Recover(&err)
	if len(opts.Taps)+len(opts.Overrides) > 0 {
		return nil, fault.New(fault.BadOption, "%s is a bare model, with no stages to tap or override; `pulse init` writes a pipeline for it", name)
	}
	c := &compiler{}
	graph, err := c.importGraph(file, file.Graph, opts.ONNX)
	if err != nil {
		return nil, err
	}
	model, err := c.compile(graph)
	if err != nil {
		return nil, err
	}
	inputs := len(model.Inputs())
	p := &Pipeline{
		Name: name, Model: model, Graph: graph, File: file,
		Inputs: make([]stream.Input, inputs), Columns: make([][]string, inputs), Outputs: make([]Output, len(model.Outputs())),
	}
	p.Inputs[0].Rate = opts.Rate
	p.deriveRates()
	return p, nil
}
