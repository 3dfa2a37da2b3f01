package onnx_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func littleEndian(values any) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func requireOutput(t *testing.T, f *onnx.File, want *pulse.Tensor) {
	t.Helper()
	requireWhole(t, f, streamtest.Tensors{"x": is(floats{1}, 1)}, streamtest.Tensors{"y": want})
}

// scaling returns the model that multiplies x by a stored vector of three.
func scaling(code int64, raw []byte, external ...string) model {
	return body(func(m model, x string) string { return m.op("Mul", x, m.Raw(code, []int{3}, raw, external...)) }).build(18, 1)
}

func TestWeightsAreConverted(t *testing.T) {
	inf := float32(math.Inf(1))
	requireOutput(t, scaling(10, littleEndian([]uint16{0x3e00, 0xfbff, 0x7c00})).file(t), is(floats{1.5, -65504, inf}))
	requireOutput(t, scaling(16, littleEndian([]uint16{0x3fc0, 0xc000, 0})).file(t), is(floats{1.5, -2, 0}))
	requireOutput(t, scaling(11, littleEndian([]float64{0.1, -3, 1e300})).file(t), is(floats{0.1, -3, inf}))

	got, err := scaling(10, littleEndian([]uint16{1, 0x03ff, 0x0400})).file(t).Eval(streamtest.Tensors{"x": is(floats{1}, 1)})
	require.NoError(t, err)
	require.Equal(t, floats{0x1p-24, 1023 * 0x1p-24, 0x1p-14}, got["y"].Floats, "subnormal halves")

	_, err = scaling(1, make([]byte, 11)).file(t).Fixed(nil, nil)
	require.ErrorIs(t, err, fault.Malformed)
	_, err = scaling(14, make([]byte, 24)).file(t).Fixed(nil, nil)
	require.ErrorIs(t, err, fault.Unsupported)
}

func TestExternalData(t *testing.T) {
	outside := t.TempDir()
	folder := filepath.Join(outside, "model")
	require.NoError(t, os.Mkdir(folder, 0o700))
	for _, path := range []string{filepath.Join(folder, "weights"), filepath.Join(outside, "other")} {
		require.NoError(t, os.WriteFile(path, littleEndian(floats{9, 1, 2, 3}), 0o600))
	}
	read := func(location, offset string) (*onnx.File, error) {
		path := filepath.Join(folder, "model.onnx")
		require.NoError(t, os.WriteFile(path, scaling(1, nil, "location", location, "offset", offset, "length", "12").Bytes(), 0o600))
		return onnx.Read(path)
	}
	f, err := read("weights", "4")
	require.NoError(t, err)
	requireOutput(t, f, is(floats{1, 2, 3}))

	require.NoError(t, os.WriteFile(filepath.Join(folder, "weights"), littleEndian(floats{9, 1, 2, 4}), 0o600))
	retrained, err := read("weights", "4")
	require.NoError(t, err)
	require.NotEqual(t, f.Hash(), retrained.Hash())

	embedded, err := onnx.ReadFS(os.DirFS(outside), "model/model.onnx")
	require.NoError(t, err)
	require.Equal(t, retrained.Hash(), embedded.Hash())
	graph, err := onnx.Load(filepath.Join(folder, "model.onnx"), onnx.Options{Axes: map[string]int{"x": 0}, Window: 1})
	require.NoError(t, err)
	require.Len(t, graph.Outputs(), 1)

	refused := [][2]string{{"../other", "4"}, {filepath.Join(outside, "other"), "4"}, {"missing", "4"}, {".", "0"}, {"weights", "8"}, {"weights", "-4"}, {"weights", "x"}}
	if os.Symlink(filepath.Join("..", "other"), filepath.Join(folder, "link")) == nil {
		refused = append(refused, [2]string{"link", "4"})
	}
	for _, section := range refused {
		_, err := read(section[0], section[1])
		require.ErrorIs(t, err, fault.Unreadable, "%q", section)
		if section[0] != "link" { // Links are the file system's own affair.
			_, err = onnx.ReadFS(os.DirFS(outside), "model/model.onnx")
			require.ErrorIs(t, err, fault.Unreadable, "%q", section)
		}
	}
	_, err = onnx.Parse(scaling(1, nil, "location", "weights").Bytes())
	require.ErrorIs(t, err, fault.Unreadable)
}

func TestFilesThatAreNotModels(t *testing.T) {
	_, err := onnx.Parse([]byte("<!DOCTYPE html><title>Not found</title>"))
	require.ErrorIs(t, err, fault.NotModel)
	require.ErrorContains(t, err, `39 bytes and starts with "<!DOCTYPE html>`)

	whole := call("Add", floats{1, 2}).build(18, "T", 2).Bytes()
	for size := range whole {
		_, err := onnx.Parse(whole[:size])
		require.ErrorIs(t, err, fault.NotModel, "the first %d bytes", size)
	}
	_, err = onnx.Read(filepath.Join(t.TempDir(), "absent.onnx"))
	require.ErrorIs(t, err, fault.ModelNotFound)
	_, err = onnx.Read(t.TempDir())
	require.ErrorIs(t, err, fault.Unreadable)
	_, err = onnx.Parse(call("Relu").build(99, 1).Bytes())
	require.ErrorContains(t, err, "opset 99")
}

func TestEveryUnsupportedNodeIsListed(t *testing.T) {
	m := newModel(18)
	x, branch := m.Input("x", 1, 1, 4), model{m.Branch()}
	branch.Named("inner", "Det", nil, []string{x}, "inner")
	m.Named("first", "Unique", nil, []string{x}, "a")
	m.Named("second", "Unique", nil, []string{x}, "b")
	m.op("If", x, attrs{"then_branch": branch.Model})
	m.op("Resize", x, attrs{"mode": "cubic"})
	m.op("Resize", x, attrs{"antialias": 1})
	m.op("Resize", x, attrs{"coordinate_transformation_mode": "tf_crop_and_resize"})
	m.op("BatchNormalization", x, attrs{"training_mode": 1})
	m.Output("y", m.several("MaxPool", 2, x)[0])
	_, err := onnx.Parse(m.Bytes())
	require.ErrorIs(t, err, fault.Unsupported)
	for _, words := range []string{`Unique, in "first", "second"`, `Det, in "inner"`, "cubic", "antialias", "cropping", "training mode", "MaxPool with indices"} {
		require.ErrorContains(t, err, words)
	}
}

func TestMalformedGraphs(t *testing.T) {
	for name, c := range map[string]struct {
		code fault.Code
		body body
	}{
		"an unknown value":        {fault.Malformed, call("Add", "nowhere")},
		"a missing input":         {fault.Malformed, call("Pow")},
		"clashing shapes":         {fault.BadShape, call("Add", floats{1, 2})},
		"clashing types":          {fault.BadType, call("Add", 1)},
		"a shape from data":       {fault.NotConstant, func(m model, x string) string { return m.op("Reshape", x, m.op("ArgMax", x)) }},
		"a branch on many values": {fault.Malformed, then(call("Greater", 0.0), call("If"))},
		"NonZero of data":         {fault.Unsupported, call("NonZero")},
		"a sequence as output":    {fault.Unsupported, call("SequenceConstruct")},
		"a sequence as operand":   {fault.Unsupported, then(call("SequenceConstruct"), call("Relu"))},
	} {
		_, err := c.body.build(18, "T", 3).file(t).Graph(onnx.Options{})
		require.ErrorIs(t, err, c.code, name)
	}
}

func TestLimitsAreRefusedQuickly(t *testing.T) {
	load := func(file []byte) error {
		f, err := onnx.Parse(file)
		if err == nil {
			_, err = compile(f, onnx.Options{})
		}
		return err
	}
	long, deep := newModel(18), newModel(18)
	for range limit.Nodes + 1 {
		long.Named("", "Relu", nil, nil)
	}
	for range limit.Nesting + 1 {
		outer := newModel(18)
		outer.op("If", attrs{"then_branch": deep.Model})
		deep = outer
	}
	ofShape := func(shape ints) []byte {
		return body(func(m model, x string) string { return m.op("Add", x, m.op("ConstantOfShape", shape)) }).build(18, "T", 1).Bytes()
	}
	for name, c := range map[string]struct {
		code fault.Code
		file []byte
	}{
		"nodes":                 {fault.ModelTooLarge, long.Bytes()},
		"nesting":               {fault.ModelTooLarge, deep.Bytes()},
		"functions that double": {fault.ModelTooLarge, withFunctions(30)},
		"a declared tensor":     {fault.TensorTooLarge, body(func(m model, _ string) string { return m.Raw(1, []int{1 << 20, 1 << 20}, nil) }).build(18, "T").Bytes()},
		"a computed tensor":     {fault.TensorTooLarge, ofShape(ints{1 << 20, 1 << 20})},
		"rank":                  {fault.TensorTooLarge, ofShape(slices.Repeat(ints{1}, limit.Rank+1))},
		"state": {fault.PlanTooLarge, body(func(m model, x string) string {
			return m.op("Add", x, m.op("Pad", x, ints{1 << 27, 0, -1 << 27, 0}))
		}).build(18, "T", 2).Bytes()},
	} {
		start, before := time.Now(), allocated()
		require.ErrorIs(t, load(c.file), c.code, name)
		require.Less(t, allocated()-before, uint64(256<<20), name)
		require.Less(t, time.Since(start), 20*time.Second, name)
	}

	file, err := os.Create(filepath.Join(t.TempDir(), "huge.onnx"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(limit.FileBytes+1))
	_, err = onnx.Read(file.Name())
	require.ErrorIs(t, err, fault.ModelTooLarge)
}

// Allocation stands for time here, since it does not depend on the machine's load.
func TestLoadingGrowsLinearly(t *testing.T) {
	cost := func(layers int) float64 {
		file := body(func(m model, x string) string {
			for range layers {
				x = m.op("Where", m.op("Less", x, 1.0), m.op("Tanh", x), m.op("Reshape", x, m.op("Shape", x)))
			}
			return x
		}).build(18, "T", 2).file(t)
		before := allocated()
		_, err := compile(file, onnx.Options{})
		require.NoError(t, err)
		return float64(allocated() - before)
	}
	require.Less(t, cost(2000), 15*cost(200))
}

func field[T string | []byte](number protowire.Number, parts ...T) (data []byte) {
	for _, part := range parts {
		data = append(data, part...)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
}

// withFunctions returns a model in which each function calls the one before it twice, and passes
// on an attribute. The first is a LeakyRelu.
func withFunctions(levels int) []byte {
	callee, functions := "LeakyRelu", []byte{}
	for level := range levels {
		node := func(from, to string) []byte {
			return field(7, field(1, from), field(2, to), field(4, callee), field(5, field(1, "alpha"), field(21, "alpha")))
		}
		name := fmt.Sprint("Twice", level)
		functions = append(functions, field(25, field(1, name), field(4, "in"), field(5, "out"), node("in", "x"), node("x", "out"))...)
		callee = name
	}
	return append(then(call("Neg"), call(callee, attrs{"alpha": 2.0})).build(18, "T").Bytes(), functions...)
}

func TestFunctionsAreInlined(t *testing.T) {
	f, err := onnx.Parse(withFunctions(2))
	require.NoError(t, err)
	requireOutput(t, f, is(floats{-16}, 1))
}

var errRegistering = onnx.Register("CustomFunction", func(a onnx.Attributes) (pulse.Op, error) {
	return tensor.Elementwise(strings.Join(a.Strings["name"], "")), nil
})

func TestRegister(t *testing.T) {
	require.NoError(t, errRegistering)
	requireOutput(t, call("CustomFunction", 3.0, attrs{"name": "Sub"}).build(18, 1).file(t), is(floats{-2}, 1))
	require.ErrorIs(t, onnx.Register("Relu", nil), fault.Duplicate)
}
