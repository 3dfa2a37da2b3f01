package tflite_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/tflite"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
)

func doubler() *subgraph {
	s := &subgraph{}
	s.output("y", s.float("MUL", s.input("x", schema.Float32, 1, 2), s.floats(2)))
	return s
}

func requireDoubles(t *testing.T, f *tflite.File, err error) {
	require.NoError(t, err)
	got, err := f.Eval(streamtest.Tensors{"x": pulse.Floats([]float32{1, 3}, 1, 2)})
	require.NoError(t, err)
	require.Equal(t, []float32{2, 6}, got["y"].Floats)
}

func TestReadsFromDiskMemoryAndFileSystem(t *testing.T) {
	data, path := encode(modelOf(doubler())), filepath.Join(t.TempDir(), "model.tflite")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	f, err := tflite.Read(path)
	requireDoubles(t, f, err)
	f, err = tflite.ReadFS(fstest.MapFS{"m.tflite": {Data: data}}, "m.tflite")
	requireDoubles(t, f, err)

	// Embedded bytes need not be aligned, and the file keeps none of them.
	odd := append([]byte{0}, data...)[1:]
	f, err = tflite.Parse(odd)
	clear(odd)
	requireDoubles(t, f, err)
}

func TestBufferAfterTheTables(t *testing.T) {
	const place = 4096
	s := doubler()
	two := s.Tensors[1].Buffer.Data
	s.Tensors[1].Buffer = &schema.Buffer{Offset: place}
	data := encode(modelOf(s))
	_, err := tflite.Parse(data)
	require.ErrorIs(t, err, fault.NotModel)
	f, err := tflite.Parse(slices.Concat(data, make([]byte, place-len(data)), two))
	requireDoubles(t, f, err)
}

func TestFilesThatAreNoModel(t *testing.T) {
	_, err := tflite.Read(filepath.Join(t.TempDir(), "missing.tflite"))
	assert.ErrorIs(t, err, fault.ModelNotFound)
	_, err = tflite.Parse(nil)
	assert.ErrorContains(t, err, "import.not_a_model: the file is empty")
	_, err = tflite.Parse([]byte("version https://git-lfs.github.com/spec/v1"))
	assert.ErrorContains(t, err, `import.not_a_model: the file is not a TFLite model; it has 42 bytes and starts with "version https`)

	data, err := os.ReadFile("testdata/cases/internal_state.fixed.int8/model.tflite")
	require.NoError(t, err)
	const padding = 4 // The last bytes may be that alone.
	for size := range len(data) - padding {
		_, err := tflite.Parse(data[:size])
		require.ErrorIs(t, err, fault.NotModel, "cut to %d bytes", size)
	}
}

func TestOversizedFileIsNotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.tflite")
	require.NoError(t, os.WriteFile(path, encode(modelOf(doubler())), 0o600))
	require.NoError(t, os.Truncate(path, limit.FileBytes+1))
	_, err := tflite.Read(path)
	require.ErrorIs(t, err, fault.ModelTooLarge)
}

func TestListsThatShareTheirElementsAreBounded(t *testing.T) {
	w := newWriter()
	tensor := w.table(w.ints(make([]int, 1000)))
	subgraph := w.table(w.tables(slices.Repeat([]offset{tensor}, 1000)...))
	_, err := tflite.Parse(w.finish(w.table(3, nil, w.tables(slices.Repeat([]offset{subgraph}, 1000)...))))
	require.ErrorIs(t, err, fault.ModelTooLarge)
}

func TestRefusals(t *testing.T) {
	calls := options{"then_subgraph_index": 1, "else_subgraph_index": 1}
	for name, c := range map[string]struct {
		change func(main, other *subgraph)
		code   fault.Code
		text   string
	}{
		"Flex":         {func(s, _ *subgraph) { s.Operators[0].Name = "FlexErf" }, fault.Unsupported, `"FlexErf", in 1 of its nodes (a TensorFlow operator`},
		"custom":       {func(s, _ *subgraph) { s.Operators[0].Name = "edgetpu-custom-op" }, fault.Unsupported, "before it was compiled"},
		"builtin":      {func(s, _ *subgraph) { s.Operators[0].Name = "RANDOM_UNIFORM" }, fault.Unsupported, "RANDOM_UNIFORM"},
		"string input": {func(s, _ *subgraph) { s.Tensors[0].Type = schema.String }, fault.Unsupported, `input "x": it is string`},
		"no output":    {func(s, _ *subgraph) { s.Outputs = nil }, fault.Malformed, "no output"},
		"stray index":  {func(s, _ *subgraph) { s.Operators[0].Inputs[0] = 9 }, fault.Malformed, "tensor 9 of a subgraph that has 3"},
		"short buffer": {func(s, _ *subgraph) { s.Tensors[1].Shape = []int{2} }, fault.Malformed, "4 bytes do not fill its shape [2]"},
		"huge shape":   {func(s, _ *subgraph) { s.Tensors[1].Shape = []int{1 << 20, 1 << 20} }, fault.TensorTooLarge, "past the limit"},
		"wrong type":   {func(s, _ *subgraph) { s.Tensors[2].Type = schema.Int32 }, fault.BadType, `node "MUL#0": it gives f32`},
		"huge variable": {func(s, _ *subgraph) {
			s.Tensors[1].Variable, s.Tensors[1].Shape = true, []int{2, 1 << 26}
		}, fault.TensorTooLarge, "for a stream's state"},
		"damaged size": {func(s, _ *subgraph) {
			s.Tensors[0].Shape, s.Tensors[2].Shape = []int{1, 1 << 20}, []int{1, 2}
		}, fault.Malformed, "where the file declares [1 2]"},
		"damaged size, and no shapes": {func(s, _ *subgraph) {
			s.output("z", s.float("TILE", 0, constant(s, schema.Int32, []int32{1, 1 << 24}, 2)))
		}, fault.Malformed, "the file declares no such shape"},
		"bad scale": {func(s, _ *subgraph) {
			s.Tensors[s.quantise(0, -1, 0)].Type = schema.Int8
		}, fault.Malformed, "its scale -1"},
		"unset variable": {func(s, _ *subgraph) { s.float("READ_VARIABLE", s.handle("h")) }, fault.Malformed, "it reads variable h"},
		"recursion": {func(s, other *subgraph) {
			for _, each := range []*subgraph{s, other} {
				each.effect("IF", calls, constant(each, schema.Bool, []uint8{1}))
			}
		}, fault.ModelTooLarge, "nested more than"},
		"operator in a subgraph": {func(s, other *subgraph) {
			s.effect("IF", calls, constant(s, schema.Bool, []uint8{1}))
			other.effect("UNIQUE", nil)
		}, fault.Unsupported, "UNIQUE"},
		"endless loop": {func(s, other *subgraph) {
			other.input("on", schema.Bool)
			other.output("on", other.add(schema.Bool, "LOGICAL_OR", nil, 0, 0))
			s.add(schema.Bool, "WHILE", options{"cond_subgraph_index": 1, "body_subgraph_index": 1}, constant(s, schema.Bool, []uint8{1}))
		}, fault.ModelTooLarge, "WHILE#1"},
	} {
		t.Run(name, func(t *testing.T) {
			main, other := doubler(), &subgraph{}
			c.change(main, other)
			f, err := tflite.Parse(encode(modelOf(main, other)))
			if err == nil {
				_, err = f.Graph(tflite.Options{})
			}
			require.ErrorIs(t, err, c.code)
			require.ErrorContains(t, err, c.text)
		})
	}
}

func TestDeclaredSizesDoNotBindAResizedInput(t *testing.T) {
	s := doubler()
	s.Tensors[2].Shape = []int{1, 2}
	f, err := tflite.Parse(encode(modelOf(s)))
	require.NoError(t, err)
	_, err = f.Graph(tflite.Options{Shapes: map[string][]int{"x": {1, 1 << 20}}})
	require.NoError(t, err)
}

func TestSubgraphThatIsNeverCalledMayHoldAnything(t *testing.T) {
	training := &subgraph{}
	training.effect("FlexApplyAdam", nil)
	f, err := tflite.Parse(encode(modelOf(doubler(), training)))
	requireDoubles(t, f, err)
}

func TestPartLeavesOutACustomFrontEndAndKeepsItsVariables(t *testing.T) {
	main, initialiser := counter()
	main.Tensors[0].Name, main.Inputs = "features", nil
	front := &schema.Operator{Name: "AudioSpectrogram", Inputs: []int{main.input("audio", schema.Float32, 1, 99)}, Outputs: []int{0}}
	main.Operators = slices.Insert(main.Operators, 0, front)
	contents, err := tflite.OpenFS(fstest.MapFS{"m": {Data: encode(modelOf(main, initialiser))}}, "m")
	require.NoError(t, err)
	_, err = contents.Cut(importer.Part{})
	require.ErrorContains(t, err, "cut the model after it")

	f, err := contents.Cut(importer.Part{Inputs: []string{"features"}})
	require.NoError(t, err)
	g, err := f.Graph(tflite.Options{})
	require.NoError(t, err)
	got, err := g.Eval(streamtest.Tensors{"features": pulse.Floats([]float32{1, 2, 3}, 3, 1)})
	require.NoError(t, err)
	require.Equal(t, []float32{11, 13, 16}, got["total"].Floats)
}

func TestEveryOperatorIsInTheSchema(t *testing.T) {
	for _, name := range tflite.Operators() {
		assert.Contains(t, schema.Builtins, name)
	}
}
