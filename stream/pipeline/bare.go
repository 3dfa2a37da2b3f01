package pipeline

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

// FromONNX is Load for a model that has been read already.
func FromONNX(name string, file *onnx.File, opts Options) (_ *Pipeline, err error) {
	defer fault.Recover(&err)
	if len(opts.Taps)+len(opts.Overrides) > 0 {
		return nil, fault.New(fault.BadOption, "%s is a bare model, with no stages to tap or override; `pulse init` writes a pipeline for it", name)
	}
	c := &compiler{keepPulsed: opts.keepPulsed}
	graph, err := c.importGraph(file, (*onnx.File).Graph, importer.AtRate(file, opts.ONNX, RateOf(opts).Ceil()))
	if err != nil && len(opts.ONNX.Carry) == 0 && origin.IsStreamingEncoder(importer.HeaderOf(file)) {
		return nil, fault.Wrap(err, fault.NeedsCarry, "%s is a speech recogniser's encoder, so for words name its folder; as a bare model", name)
	} else if err != nil {
		return nil, err
	}
	p := Uncompiled(file, graph, opts)
	p.Name = name
	p.Model, err = c.compile(graph)
	if err != nil {
		return nil, err
	}
	p.deriveRates()
	return p, nil
}

// ReadBare reads the model that a reference has led to, or the part of it that the options name.
func ReadBare(at origin.Origin, path string, opts Options) (*onnx.File, error) {
	if err := opts.refuseSpeechOptions(path); err != nil {
		return nil, err
	}
	return at.ReadModel(path, importer.KeepingState(opts.Part, opts.ONNX.Carry))
}

// Uncompiled describes the ports of a bare model's graph. The result has no Model.
func Uncompiled(file *onnx.File, graph *pulse.Graph, opts Options) *Pipeline {
	p := &Pipeline{Graph: graph, File: file}
	declared := file.Inputs()
	for _, source := range graph.Sources() {
		var in stream.Input
		var columns []string
		if len(p.Inputs) == 0 {
			in.Rate, in.Per = opts.Rate, opts.Per
		}
		if importer.TakesMissing(file, source.Name) {
			in.NonFinite = stream.NaNIsMissing
		}
		if areColumns(declared) && len(graph.Sources()) > 1 {
			columns, in.Columns = []string{source.Name}, source.Name
		}
		p.Inputs, p.Columns = append(p.Inputs, in), append(p.Columns, columns)
	}
	for _, out := range graph.Outputs() {
		width := 1
		for _, d := range out.Wire.Shape {
			if size, fixed := d.Int(); fixed {
				width *= size
			}
		}
		p.Outputs = append(p.Outputs, Output{Classes: classesOf(file, out.Name, out.Wire.Type, width)})
	}
	return p
}
