package offline

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// bareFile reads the .onnx file that ref names. It returns nil for anything else, which is left to
// pipeline.Load to read or refuse.
func bareFile(ctx context.Context, ref string, options pipeline.Options) (*onnx.File, error) {
	if slices.Contains(pipeline.Builtins(), ref) {
		return nil, nil
	}
	path, err := options.Store.Resolve(ctx, ref, ".")
	if err != nil && strings.Contains(ref, "://") {
		return nil, err // so that a download is not tried twice
	} else if err != nil {
		return nil, nil
	}
	if _, err := os.Stat(filepath.Join(path, "pipeline.yaml")); err == nil {
		return nil, nil
	}
	if path, err = models.ModelFile(path); err != nil || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		return nil, nil
	}
	return onnx.Read(path)
}

// Graph returns the typed graph of a model. That of an .onnx file need not be able to stream.
func Graph(ctx context.Context, ref string, options pipeline.Options) (*pulse.Graph, error) {
	file, err := bareFile(ctx, ref, options)
	if err != nil {
		return nil, err
	} else if file != nil {
		return file.Graph(options.ONNX)
	}
	p, err := pipeline.Load(ctx, ref, options)
	if err != nil {
		return nil, err
	}
	return p.Graph, nil
}
