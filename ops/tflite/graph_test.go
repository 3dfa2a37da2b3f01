package tflite_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/tflite"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

// counter adds its input to a variable, which starts at 10.
func counter() (main, initialiser *subgraph) {
	main, initialiser = &subgraph{}, &subgraph{}
	initialiser.effect("ASSIGN_VARIABLE", nil, initialiser.handle("total"), initialiser.floats(10))
	x := main.input("x", schema.Float32, 1)
	main.effect("CALL_ONCE", options{"init_subgraph_index": 1})
	handle := main.handle("total")
	total := main.float("ADD", main.float("READ_VARIABLE", handle), x)
	main.effect("ASSIGN_VARIABLE", nil, handle, total)
	main.output("total", total)
	return main, initialiser
}

func rows(name string, values ...float32) streamtest.Tensors {
	return streamtest.Tensors{name: pulse.Floats(values, len(values), 1)}
}

func counts(values ...int64) *pulse.Tensor {
	return &pulse.Tensor{Type: pulse.Int32, Shape: []int{len(values), 1}, Ints: values}
}

func TestVariablesAreState(t *testing.T) {
	got := stream(t, modelOf(counter()), tflite.Options{}, rows("x", 1, 2, 3))
	require.Equal(t, []float32{11, 13, 16}, got["total"].Floats)
}

func TestVariableThatABranchAssigns(t *testing.T) {
	_, initialiser := counter()
	main, keep, skip := &subgraph{}, &subgraph{}, &subgraph{}
	keep.effect("ASSIGN_VARIABLE", nil, keep.input("handle", schema.Resource), keep.input("x", schema.Float32, 1))
	skip.input("handle", schema.Resource)
	skip.input("x", schema.Float32, 1)
	x, handle := main.input("x", schema.Float32, 1), main.handle("total")
	main.effect("CALL_ONCE", options{"init_subgraph_index": 1})
	main.effect("IF", options{"then_subgraph_index": 2, "else_subgraph_index": 3}, main.add(schema.Bool, "GREATER", nil, x, main.floats(0)), handle, x)
	main.output("held", main.float("READ_VARIABLE", handle))
	got := stream(t, modelOf(main, initialiser, keep, skip), tflite.Options{}, rows("x", -1, 2, -3, 4))
	require.Equal(t, []float32{10, 2, 2, 4}, got["held"].Floats)
}

func TestVariableThatIsOnlyReadIsNoState(t *testing.T) {
	main, initialiser := counter()
	main.Operators = slices.DeleteFunc(main.Operators, func(op *schema.Operator) bool { return op.Name == "ASSIGN_VARIABLE" })
	f, err := tflite.Parse(encode(modelOf(main, initialiser)))
	require.NoError(t, err)
	body, err := importer.Body(f, tflite.Options{})
	require.NoError(t, err)
	require.Len(t, body.Sources(), 1)
	require.Equal(t, []float32{11, 12}, stream(t, modelOf(main, initialiser), tflite.Options{}, rows("x", 1, 2))["total"].Floats)
}

func TestRingBufferAtACarriedOffset(t *testing.T) {
	main, initialiser := &subgraph{}, &subgraph{}
	initialiser.effect("ASSIGN_VARIABLE", nil, initialiser.handle("ring"), initialiser.floats(0, 0, 0))
	initialiser.effect("ASSIGN_VARIABLE", nil, initialiser.handle("at"), initialiser.ints(0))
	x, ringHandle, atHandle := main.input("x", schema.Float32, 1), main.handle("ring"), main.handle("at")
	main.effect("CALL_ONCE", options{"init_subgraph_index": 1})
	ring, at := main.float("READ_VARIABLE", ringHandle), main.add(schema.Int32, "READ_VARIABLE", nil, atHandle)
	next := main.add(schema.Int32, "ADD", nil, at, main.ints(1))
	main.output("sliced", main.float("SLICE", ring, at, main.ints(1)))
	main.output("strided", main.float("STRIDED_SLICE", ring, at, next, main.ints(1)))
	main.effect("ASSIGN_VARIABLE", nil, ringHandle, main.float("DYNAMIC_UPDATE_SLICE", ring, x, at))
	main.effect("ASSIGN_VARIABLE", nil, atHandle, main.add(schema.Int32, "FLOOR_MOD", nil, next, main.ints(3)))
	got := stream(t, modelOf(main, initialiser), tflite.Options{}, rows("x", 1, 2, 3, 4, 5, 6, 7))
	require.Equal(t, []float32{0, 0, 0, 1, 2, 3, 4}, got["sliced"].Floats)
	require.Equal(t, got["sliced"].Floats, got["strided"].Floats)
}

func TestQuantisedPorts(t *testing.T) {
	s := &subgraph{}
	x := s.quantise(s.input("x", schema.Int8, 1), 0.5, -3)
	s.output("y", s.quantise(s.add(schema.Uint8, "QUANTIZE", nil, x), 0.5, 125))
	got := stream(t, modelOf(s), tflite.Options{}, rows("x", 0, 0.74, -1.25, 1000, -1000))
	assert.Equal(t, []float32{0, 0.5, -1.5, 65, -62.5}, got["y"].Floats, "floats are rounded, halves away from 0, and saturate")
	got = stream(t, modelOf(s), tflite.Options{Counts: true}, streamtest.Tensors{"x": counts(-128, 0, 127, 300)})
	assert.Equal(t, []int64{0, 128, 255, 255}, got["y"].Ints)
}

func TestQuantisedStateStartsAtItsZeroPoint(t *testing.T) {
	s := &subgraph{}
	x, before := s.quantise(s.input("x", schema.Int8, 1), 0.5, 0), s.quantise(s.input("before", schema.Int8, 1), 0.25, 40)
	s.output("delayed", s.float("DEQUANTIZE", before))
	s.output("next", s.quantise(s.add(schema.Int8, "RESHAPE", nil, x, s.ints(1)), 0.5, 0))
	m := modelOf(s)
	m.InputAliases, m.OutputAliases = map[int]string{before: "state"}, map[int]string{s.Outputs[1]: "new_state"}
	opts := tflite.Options{Carry: map[string]string{"new_state": "state"}}
	assert.Equal(t, []float32{0, 1, 2}, stream(t, m, opts, rows("x", 1, 2, 3))["delayed"].Floats)
	opts.Set = streamtest.Tensors{"state": pulse.Floats([]float32{5})}
	assert.Equal(t, []float32{5, 1, 2}, stream(t, m, opts, rows("x", 1, 2, 3))["delayed"].Floats)
}

func TestNarrowWeights(t *testing.T) {
	for name, weights := range map[string]func(s *subgraph) int{
		"int4":  func(s *subgraph) int { return s.quantise(constant(s, schema.Int4, []uint8{0xE3}, 2, 1), 0.5, 0) },
		"early": func(s *subgraph) int { return s.quantise(constant(s, schema.Uint8, []int8{3, -2}, 2, 1), 0.5, 0) },
		"float16": func(s *subgraph) int {
			return s.float("DEQUANTIZE", constant(s, schema.Float16, []uint16{0x3E00, 0xBC00}, 2, 1))
		},
		"dequantised": func(s *subgraph) int {
			w := constant(s, schema.Uint8, []uint8{13, 6}, 2, 1)
			s.Tensors[w].Scales, s.Tensors[w].Zeros = []float32{0.5, 0.25}, []int64{10, 10}
			return s.float("DEQUANTIZE", w)
		},
	} {
		s := &subgraph{}
		s.output("y", s.float("FULLY_CONNECTED", s.input("x", schema.Float32, 1), weights(s), schema.Absent))
		assert.InDeltaSlice(t, []float32{3, -2}, stream(t, modelOf(s), tflite.Options{}, rows("x", 2))["y"].Floats, 1e-5, name)
	}
}

func TestLocalResponseTakesNeighboursOnBothSides(t *testing.T) {
	s := &subgraph{}
	x := s.input("x", schema.Float32, 1, 1, 1, 3)
	s.output("y", s.add(schema.Float32, "LOCAL_RESPONSE_NORMALIZATION", options{"radius": 1, "alpha": 1, "beta": 1}, x))
	got := stream(t, modelOf(s), tflite.Options{}, streamtest.Tensors{"x": pulse.Floats([]float32{1, 2, 3}, 1, 1, 1, 1, 3)})
	require.InDeltaSlice(t, []float32{1.0 / 5, 2.0 / 14, 3.0 / 13}, got["y"].Floats, 1e-6)
}

// A size that is computed in floats must be what the model's own rounding gives.
func TestLengthsInFloats(t *testing.T) {
	s := &subgraph{}
	x := s.input("x", schema.Float32, -1)
	length := s.float("CAST", s.add(schema.Int32, "SHAPE", nil, x))
	size := s.add(schema.Int32, "CAST", nil, s.float("CEIL", s.float("MUL", length, s.floats(0.3))))
	s.output("y", s.float("SLICE", x, s.ints(0), size))
	f, err := tflite.Parse(encode(modelOf(s)))
	require.NoError(t, err)
	g, err := f.Graph(tflite.Options{})
	require.NoError(t, err)
	refused := 0
	for length := 2; length < 100; length++ {
		got, err := g.Eval(streamtest.Tensors{"x": pulse.NewTensor(pulse.Float32, length)})
		if want := int(math.Ceil(float64(float32(length) * 0.3))); want == (3*length+9)/10 {
			require.NoError(t, err)
			require.Equal(t, []int{want}, got["y"].Shape)
		} else {
			require.ErrorIs(t, err, fault.InputLength)
			refused++
		}
	}
	require.NotZero(t, refused)
}

func TestWindowsShareTheirWork(t *testing.T) {
	const hop, windows = 4, 6
	for _, name := range []string{"wake_word.fixed.float", "wake_word.fixed.int8", "dilated_window.fixed.int8"} {
		t.Run(name, func(t *testing.T) {
			compile := func(opts tflite.Options) (_ *pulse.Model, workPerFrame float64) {
				g, err := tflite.Load("testdata/cases/"+name+"/model.tflite", opts)
				require.NoError(t, err)
				model, err := ops.Compile(g)
				require.NoError(t, err)
				for _, step := range (*plan.Model)(model).Steps() {
					workPerFrame += step.Work
				}
				return model, workPerFrame
			}
			alone, whole := compile(tflite.Options{})
			sliding, shared := compile(tflite.Options{Hop: hop})
			assert.Less(t, shared, whole/2)

			frame, width := alone.Inputs()[0].Row, sliding.Inputs()[0].Width()
			signal := streamtest.Random(rand.New(rand.NewPCG(1, 0)), 1, slices.Concat([]int{1, frame[1] + (windows-1)*hop}, frame[2:])...)
			stack := &pulse.Tensor{Type: pulse.Float32, Shape: slices.Concat([]int{windows}, frame)}
			for i := range windows {
				stack.Floats = append(stack.Floats, signal.Floats[width*hop*i:][:width*frame[1]]...)
			}
			input := alone.Inputs()[0].Name
			want, err := streamtest.Run(alone, streamtest.Tensors{input: stack}, 1)
			require.NoError(t, err)
			got, err := streamtest.Run(sliding, streamtest.Tensors{input: signal}, 3)
			require.NoError(t, err)
			if strings.HasSuffix(name, "int8") {
				require.NoError(t, streamtest.Identical(want, got))
			}
			require.NoError(t, streamtest.Close(want, got))
		})
	}
}
