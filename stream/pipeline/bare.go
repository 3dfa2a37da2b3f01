package pipeline

import (
	"path/filepath"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/stream"
)

func loadBare(path string, opts Options) (*Pipeline, error) {
	file, err := onnx.Read(path)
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
	inputs := len(graph.Sources())
	p := &Pipeline{
		Name: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), Graph: graph, File: file,
		Inputs: make([]stream.Input, inputs), Columns: make([][]string, inputs), Outputs: make([]Output, len(graph.Outputs())),
	}
	p.Inputs[0].Rate = opts.Rate
	return p, nil
}
