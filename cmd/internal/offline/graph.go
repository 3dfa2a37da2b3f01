package offline

import (
	"context"

	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// Graph returns the typed graph of a model. That of a bare model need not be able to stream.
func Graph(ctx context.Context, ref string, options pipeline.Options) (*pulse.Graph, error) {
	s := &session{Job: Job{Model: ref, Load: options}}
	if err := s.readBare(ctx); err != nil {
		return nil, err
	} else if s.file != nil {
		return s.file.Graph(importer.AtRate(s.file, options.ONNX, pipeline.RateOf(options).Ceil()))
	}
	p, err := pipeline.LoadFrom(ctx, s.origin, s.path, options)
	if err != nil {
		return nil, err
	}
	return p.Graph, nil
}
