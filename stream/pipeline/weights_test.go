package pipeline

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

const (
	layerWidth = 512
	layerBytes = 4 * layerWidth * layerWidth
)

// denseLayers returns a model of square layers, every other of which stores its weights transposed.
func denseLayers(count int) string {
	m := &onnxtest.Model{}
	x, weights := m.Input("x", "T", layerWidth), pulse.MemoryOf(streamtest.Random(rand.New(rand.NewPCG(1, 2)), 0.04, layerWidth, layerWidth))
	for i := range count {
		x = m.Op("Gemm", onnxtest.Attrs{"transB": i % 2}, x, m.Raw(1, []int{layerWidth, layerWidth}, weights))
	}
	m.Output("y", x)
	return string(m.Bytes())
}

// lastLiveBytes returns what the last collection found in use.
func lastLiveBytes() int {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

func liveBytes() int {
	runtime.GC()
	return lastLiveBytes()
}

func TestAPipelineHoldsItsWeightsOnceAndItsGraphStaysUsable(t *testing.T) {
	const layers, head = 9, "version: 1\ninputs: {x: {rate: 100, channels: 512}}\noutputs: {y: net}\nstages:\n  net: {type: model, file: m.onnx"
	model := denseLayers(layers)
	inputs := streamtest.Tensors{"x": streamtest.Random(rand.New(rand.NewPCG(3, 4)), 1, 2, layerWidth)}
	for name, c := range map[string]struct {
		ref, text string
		bare      onnx.Options
	}{
		"a bare model":   {ref: "m.onnx"},
		"a bare window":  {ref: "m.onnx", bare: onnx.Options{Window: 2, Hop: 1}},
		"a stage":        {ref: "p.yaml", text: head + "}\n"},
		"a window stage": {ref: "p.yaml", text: head + ", window: 2, hop: 1}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := files{"m.onnx": model, "p.yaml": c.text}.write(t)
			before := liveBytes()
			p, err := Load(t.Context(), filepath.Join(folder, c.ref), Options{ONNX: c.bare})
			require.NoError(t, err)
			text := p.Graph.String()
			require.Less(t, liveBytes()-before, layers*layerBytes*4/3)

			require.NoError(t, os.WriteFile(filepath.Join(folder, "m.onnx"), make([]byte, len(model)), 0o600))
			streamed, err := streamtest.Run(p.Model, inputs, 1)
			require.NoError(t, err)
			_, err = p.Graph.Eval(inputs)
			require.ErrorIs(t, err, fault.Unreadable)
			_, err = ops.Compile(p.Graph)
			require.ErrorContains(t, err, "m.onnx; restore that file")

			require.NoError(t, os.WriteFile(filepath.Join(folder, "m.onnx"), []byte(model), 0o600))
			again, err := ops.Compile(p.Graph)
			require.NoError(t, err)
			require.Equal(t, p.Model.Hash(), again.Hash())
			whole, err := p.Graph.Eval(inputs)
			require.NoError(t, err)
			require.NoError(t, streamtest.Close(whole, streamed))
			require.Equal(t, text, p.Graph.String())
		})
	}
}

func TestSourcesAreFreedWhileTheWeightsArePacked(t *testing.T) {
	if testing.Short() {
		t.Skip("it loads a model of 128 MB")
	}
	const layers = 128
	path := filepath.Join(files{"m.onnx": denseLayers(layers)}.write(t), "m.onnx")
	before, most, loaded := liveBytes(), 0, make(chan error)
	go func() {
		_, err := Load(t.Context(), path, Options{})
		loaded <- err
	}()
	for {
		select {
		case <-time.After(time.Millisecond):
			most = max(most, lastLiveBytes()-before)
		case err := <-loaded:
			require.NoError(t, err)
			require.Less(t, most, layers*layerBytes*3/2)
			return
		}
	}
}
