package pipeline

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/stream"
)

func loadBare(at origin, path string, opts Options) (*Pipeline, error) {
	file, err := at.readModel(path)
	if err != nil {
		return nil, err
	}
	if len(opts.Taps)+len(opts.Overrides) > 0 {
		return nil, fault.New(fault.BadOption, "%s is a bare model, with no stages to tap or override; `pulse init` writes a pipeline for it", path)
	}
	graph, err := file.Graph(opts.ONNX)
	if err != nil {
		return nil, err
	}
	model, err := ops.Compile(graph)
	if err != nil {
		return nil, err
	}
	inputs := len(model.Inputs())
	p := &Pipeline{
		Name: stem(path), Model: model, Graph: graph, File: file,
		Inputs: make([]stream.Input, inputs), Columns: make([][]string, inputs), Outputs: make([]Output, len(model.Outputs())),
	}
	p.Inputs[0].Rate = opts.Rate
	return p, nil
}
