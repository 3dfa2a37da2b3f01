package onnx_test

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

func TestLargeTensorsAreReadWhereverTheyLie(t *testing.T) {
	const count = 20_001
	values := noise(count)
	raw := littleEndian(values.Floats)
	field := func(number protowire.Number, data []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
	}
	// listed replaces the raw data by lists of floats, cut at two places. Each cut costs a field's head.
	listed := func(first, second int) []byte {
		pieces := slices.Concat(field(4, raw[:first]), field(4, raw[first:second]), field(4, raw[second:]))
		room := make([]byte, len(pieces)-len(field(9, raw))+len(raw))
		file := body(func(m model, x string) string { return m.op("Mul", x, m.Raw(1, []int{count}, room)) }).build(18, 1).Bytes()
		return bytes.Replace(file, field(9, room), pieces, 1)
	}
	for name, file := range map[string][]byte{
		"an initializer": call("Mul", values).build(18, 1).Bytes(),
		"an attribute":   body(func(m model, x string) string { return m.op("Mul", x, m.op("Constant", attrs{"value": values})) }).build(18, 1).Bytes(),
		"a subgraph": body(func(m model, x string) string {
			branch := model{m.Branch()}
			branch.Output("product", branch.op("Mul", x, values))
			return m.op("If", m.op("Cast", 1, attrs{"to": 9}), attrs{"then_branch": branch.Model, "else_branch": branch.Model})
		}).build(18, 1).Bytes(),
		"large lists":             listed(20_000, 40_000),
		"a small list in front":   listed(8, 40_000),
		"a small list in between": listed(40_000, 40_008),
	} {
		t.Run(name, func(t *testing.T) {
			f, err := onnx.Parse(file)
			require.NoError(t, err)
			require.Equal(t, sha256.Sum256(file), f.Hash())
			got, err := f.Eval(streamtest.Tensors{"x": is(floats{1}, 1)})
			require.NoError(t, err)
			require.Equal(t, values.Floats, got["y"].Floats)
			for size := 1; size < len(file); size += 1 + size/8 {
				_, err := onnx.Parse(file[:size])
				require.ErrorIs(t, err, fault.NotModel, "the first %d bytes", size)
			}
		})
	}
}

// wide is the size at which two square layers make a model that hands its weights over.
const wide = 1024

// writeLayers saves such a model, whose weights are stored transposed, in the file or beside it.
func writeLayers(t *testing.T, external bool) (path, weights string) {
	folder, raw := t.TempDir(), littleEndian(noise(wide, wide).Floats)
	path, weights = filepath.Join(folder, "model.onnx"), filepath.Join(folder, "weights")
	layer := func(m model, x string) string {
		w := m.Raw(1, []int{wide, wide}, nil, "location", "weights", "length", strconv.Itoa(len(raw)))
		if !external {
			w, weights = m.Raw(1, []int{wide, wide}, raw), path
		}
		return m.op("Gemm", x, w, attrs{"transB": 1})
	}
	require.NoError(t, os.WriteFile(weights, raw, 0o600))
	file := body(func(m model, x string) string { return layer(m, layer(m, x)) }).build(18, "T", wide).Bytes()
	require.NoError(t, os.WriteFile(path, file, 0o600))
	return path, weights
}

func TestAModelKeepsNothingOfItsGraphsWeights(t *testing.T) {
	path, _ := writeLayers(t, false)
	for _, opts := range []onnx.Options{{}, {Window: 2, Hop: 1, Axes: map[string]int{"x": 0}}} {
		g, err := onnx.Load(path, opts)
		require.NoError(t, err)
		var sources []weak.Pointer[float32]
		compiled, err := ops.CompileReleasing(g, func(pulsed *pulse.Graph) {
			for _, n := range pulsed.Nodes() {
				if n.Op.Name() == "MatMul" {
					sources = append(sources, weak.Make(&n.Inputs[1].Value.Floats[0]))
				}
			}
		})
		require.NoError(t, err)
		runtime.GC()
		require.Len(t, sources, 2)
		for _, source := range sources {
			require.Nil(t, source.Value())
		}
		runtime.KeepAlive(compiled)
	}
}

func TestWeightsThatWereHandedOverAreReadAgain(t *testing.T) {
	inputs := streamtest.Tensors{"x": noise(1, wide)}
	for _, external := range []bool{false, true} {
		path, weights := writeLayers(t, external)
		kept, err := onnx.Read(path)
		require.NoError(t, err)
		t.Chdir(filepath.Dir(path))
		f, err := onnx.Read("model.onnx")
		require.NoError(t, err)
		t.Chdir(t.TempDir())
		importer.HandOver(f)
		evalAnew := func() (streamtest.Tensors, error) {
			runtime.GC()
			return f.Eval(inputs)
		}
		want, err := evalAnew()
		require.NoError(t, err)
		again, err := evalAnew()
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(want, again))

		data, err := os.ReadFile(weights)
		require.NoError(t, err)
		data[len(data)/4]++
		for _, changed := range [][]byte{data, data[:100]} {
			require.NoError(t, os.WriteFile(weights, changed, 0o600))
			_, err = evalAnew()
			require.ErrorIs(t, err, fault.Unreadable)
			require.ErrorContains(t, err, filepath.Base(weights)+"; restore that file, or load the model anew: it has changed")
		}
		require.NoError(t, os.Remove(weights))
		_, err = evalAnew()
		require.ErrorIs(t, err, fault.Unreadable)

		got, err := kept.Eval(inputs)
		require.NoError(t, err, "a file that was only read keeps its weights")
		require.NoError(t, streamtest.Identical(want, got))
	}
}
