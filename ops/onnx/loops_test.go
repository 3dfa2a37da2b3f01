package onnx_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/timing"
	"github.com/pulsed/pulsed/pulse"
)

// The models here take [T, 4]. Their reference is the model imported for one length, whose loops are unrolled.

var (
	yes    = &pulse.Tensor{Type: pulse.Bool, Ints: ints{1}}
	nought = pulse.NewTensor(pulse.Float32, 4)
)

// subgraph returns a graph of so many inputs.
func (m model) subgraph(inputs int, build func(b model, in []string) []string) *onnxtest.Model {
	b := model{m.Branch()}
	prefix := b.Int(0)
	in := make([]string, inputs)
	for i := range in {
		in[i] = b.Input(fmt.Sprint(prefix, "_in", i))
	}
	for i, out := range build(b, in) {
		b.Output(fmt.Sprint(prefix, "_out", i), out)
	}
	return b.Model
}

// A step returns a loop's next variables, and then what it collects.
type step func(b model, i string, variables []string) []string

// repeat runs a step so many times, and returns so many outputs.
func (m model) repeat(times any, outputs int, s step, initial ...any) []string {
	body := m.subgraph(2+len(initial), func(b model, in []string) []string { return append([]string{in[1]}, s(b, in[0], in[2:])...) })
	return m.several("Loop", outputs, append([]any{attrs{"body": body}, times, ""}, initial...)...)
}

// while runs a step whose first result says whether another follows.
func (m model) while(most, starts any, outputs int, s step, initial ...any) []string {
	body := m.subgraph(2+len(initial), func(b model, in []string) []string { return s(b, in[0], in[2:]) })
	return m.several("Loop", outputs, append([]any{attrs{"body": body}, most, starts}, initial...)...)
}

func (m model) cell(x, h string) string {
	return m.op("Tanh", m.op("Add", x, m.op("MatMul", h, noise(4, 4))))
}

func (m model) rowsFrom(x, start string, count int) string {
	return m.op("Slice", x, m.vector(start), m.vector(m.op("Add", start, count)))
}

// recurrence runs a cell on the rows that read gives, and returns its last state and all of them.
func (m model) recurrence(times any, read func(b model, i string) string) []string {
	return m.repeat(times, 2, func(b model, i string, v []string) []string {
		h := b.cell(read(b, i), v[0])
		return []string{h, h}
	}, nought)
}

func reading(read func(b model, x, i string) string) body {
	return func(m model, x string) string {
		return m.recurrence(m.size(x, 0), func(b model, i string) string { return read(b, x, i) })[1]
	}
}

func current(b model, x, i string) string { return b.op("Gather", x, i) }

// filling runs from step first on, and writes row i of a buffer that starts as x.
func filling(first int, row func(b model, x, buffer, i string) string) body {
	return func(m model, x string) string {
		return m.repeat(m.op("Sub", m.size(x, 0), first), 1, func(b model, count string, v []string) []string {
			i := b.op("Add", count, first)
			return []string{b.op("ScatterND", v[0], b.vector(i), row(b, x, v[0], i))}
		}, x)[0]
	}
}

func scanning(more attrs) body {
	return func(m model, x string) string {
		all := attrs{"num_scan_inputs": 2, "body": m.subgraph(3, func(b model, in []string) []string {
			h := b.cell(b.op("Mul", in[1], in[2]), in[0])
			return []string{h, h}
		}), "scan_input_axes": []int{0, -1}}
		maps.Copy(all, more)
		return m.several("Scan", 2, all, nought, x, m.op("Transpose", m.op("Sigmoid", x)))[1]
	}
}

var streamingLoops = map[string]struct {
	lookahead int64
	shortest  int
	body      body
}{
	"a gather by the counter": {0, 1, reading(current)},
	"only the last state": {1, 1, func(m model, x string) string {
		return m.recurrence(m.size(x, 0), func(b model, i string) string { return current(b, x, i) })[0]
	}},
	"the state after what may be no step": {1, 1, func(m model, x string) string {
		return m.repeat(m.op("Sub", m.size(x, 0), 2), 1, func(b model, i string, v []string) []string {
			return []string{b.cell(current(b, x, i), v[0])}
		}, m.op("Gather", x, 0))[0]
	}},
	"a counter of its own, compared as a float": {0, 1, func(m model, x string) string {
		length := m.op("Cast", m.size(x, 0), attrs{"to": 6})
		first := &pulse.Tensor{Type: pulse.Int32, Ints: ints{0}}
		return m.while(math.MaxInt32, m.op("Less", 0.0, m.float(length)), 5, func(b model, i string, v []string) []string {
			next := b.op("Add", v[0], &pulse.Tensor{Type: pulse.Int32, Ints: ints{1}})
			h := b.op("Tanh", b.op("Add", current(b, x, v[0]), b.op("MatMul", v[1], v[3])))
			goesOn := b.op("And", b.op("Less", b.float(i), b.float(length)), b.op("Less", b.float(next), b.float(v[2])))
			return []string{goesOn, next, h, v[2], v[3], h}
		}, first, nought, length, noise(4, 4))[4]
	}},
	"a countdown in steps of three": {0, 1, func(m model, x string) string {
		return m.while("", yes, 3, func(b model, i string, v []string) []string {
			left, h := b.op("Sub", v[0], 3), b.cell(current(b, x, b.op("Mul", 3, i)), v[1])
			return []string{b.op("Not", b.op("LessOrEqual", left, 0)), left, h, h}
		}, m.size(x, 0), nought)[2]
	}},
	"the counter as a number": {0, 1, reading(func(b model, x, i string) string {
		return b.op("Mul", current(b, x, i), b.op("Sin", b.float(i)))
	})},
	"a table read by the counter": {0, 1, reading(func(b model, x, i string) string {
		return b.op("Add", current(b, x, i), b.op("Gather", noise(3, 4), b.op("Mod", i, 3)))
	})},
	"an earlier step, clamped": {0, 1, reading(func(b model, x, i string) string {
		return b.op("Sub", current(b, x, i), current(b, x, b.op("Max", b.op("Sub", i, 2), 0)))
	})},
	"the first step, at every step": {0, 1, reading(func(b model, x, i string) string {
		return b.op("Sub", current(b, x, i), b.op("Gather", x, 0))
	})},
	"coordinates": {0, 1, reading(func(b model, x, i string) string {
		return b.op("GatherND", x, b.op("Reshape", b.vector(i, 3, i, 0, i, 0, i, 1), ints{4, 2}))
	})},
	"a step of a padded signal ahead": {2, 1, reading(func(b model, x, i string) string {
		return b.op("ReduceSum", b.rowsFrom(b.op("Pad", x, ints{0, 0, 2, 0}), i, 3), ints{0}, attrs{"keepdims": 0})
	})},
	"a branch on the counter and the signal": {0, 1, reading(func(b model, x, i string) string {
		positive := b.op("Greater", b.op("Gather", current(b, x, i), 0), 0.0)
		return b.branch(b.op("Or", b.op("Equal", i, 2), positive), x, call("Gather", i), then(call("Gather", i), call("Relu")))
	})},
	"a fixed loop within": {0, 1, reading(func(b model, x, i string) string {
		row := current(b, x, i)
		return b.repeat(3, 1, func(c model, _ string, v []string) []string { return []string{c.cell(row, v[0])} }, row)[0]
	})},
	"a fixed loop around": {0, 1, func(m model, x string) string {
		return m.repeat(2, 1, func(b model, _ string, v []string) []string { return []string{reading(current)(b, v[0])} }, x)[0]
	}},
	"a fixed loop across the features": {0, 1, func(m model, x string) string {
		return m.repeat(4, 2, func(b model, i string, v []string) []string {
			sum := b.op("Tanh", b.op("Add", v[0], b.op("Gather", x, i, attrs{"axis": 1})))
			return []string{sum, sum}
		}, 0.5)[1]
	}},
	"a buffer": {0, 1, filling(0, func(b model, x, _, i string) string { return b.op("Neg", current(b, x, i)) })},
	"a buffer that is read back": {0, 3, filling(3, func(b model, _, buffer, i string) string {
		earlier := b.op("Sub", current(b, buffer, b.op("Sub", i, 1)), current(b, buffer, b.op("Sub", i, 3)))
		return b.cell(current(b, buffer, i), earlier)
	})},
	"part of each row of a transposed buffer, but for the last": {1, 1, func(m model, x string) string {
		return m.repeat(m.op("Sub", m.size(x, 0), 1), 1, func(b model, i string, v []string) []string {
			written := b.op("ScatterND", b.op("Transpose", v[0]), b.vector(i, 2), b.op("ReduceSum", current(b, x, i), attrs{"keepdims": 0}), attrs{"reduction": "add"})
			return []string{b.op("Transpose", written)}
		}, m.op("Transpose", x))[0]
	}},
	"a list that is read back": {0, 1, func(m model, x string) string {
		rows := m.op("SplitToSequence", x, attrs{"keepdims": 0})
		list := m.repeat(m.op("Sub", m.op("SequenceLength", rows), 1), 1, func(b model, i string, v []string) []string {
			return []string{b.op("SequenceInsert", v[0], b.cell(b.op("SequenceAt", rows, b.op("Add", i, 1)), b.op("SequenceAt", v[0], -1)))}
		}, m.op("SequenceConstruct", m.op("SequenceAt", rows, 0)))[0]
		return m.op("ConcatFromSequence", list, attrs{"axis": 1, "new_axis": 1})
	}},
	"a list of chunks": {0, 3, func(m model, x string) string {
		list := m.repeat(m.op("Div", m.size(x, 0), 3), 1, func(b model, i string, v []string) []string {
			chunk := b.rowsFrom(x, b.op("Mul", i, 3), 3)
			return []string{b.op("SequenceInsert", b.op("SequenceInsert", v[0], b.op("Softmax", chunk, attrs{"axis": 0})), chunk)}
		}, m.op("SequenceEmpty"))[0]
		return m.op("ConcatFromSequence", list, attrs{"axis": 0})
	}},
	"a list that a fixed loop within appends to": {0, 1, func(m model, x string) string {
		list := m.repeat(m.size(x, 0), 1, func(b model, i string, v []string) []string {
			return b.repeat(2, 1, func(c model, j string, w []string) []string {
				return []string{c.op("SequenceInsert", w[0], c.op("Add", current(c, x, i), c.float(j)))}
			}, v[0])
		}, m.op("SequenceEmpty"))[0]
		return m.op("ConcatFromSequence", list, attrs{"axis": 0, "new_axis": 1})
	}},
	"a limit that stands for none": {0, 1, func(m model, x string) string {
		return m.while(m.size(x, 0), yes, 1, func(b model, i string, _ []string) []string {
			return []string{b.op("Less", b.op("Add", i, 1), math.MaxInt32), current(b, x, i)}
		})[0]
	}},
	"a tensor that grows": {0, 1, func(m model, x string) string {
		return m.repeat(m.size(x, 0), 2, func(b model, i string, v []string) []string {
			h := b.cell(b.rowsFrom(x, i, 1), v[0])
			return []string{h, b.op("Concat", v[1], h, attrs{"axis": 0})}
		}, noise(1, 4), noise(2, 4))[1]
	}},
	"a scan": {0, 1, scanning(attrs{"scan_output_axes": []int{1}})},
	"a loop that the signal ends, in each step": {0, 1, reading(func(b model, x, i string) string {
		row := current(b, x, i)
		return b.while(6, yes, 1, func(c model, _ string, v []string) []string {
			place := c.op("Cast", c.op("Gather", v[0], 0), attrs{"to": 7}) // out of range once the loop has ended
			next := c.op("Add", c.op("Add", v[0], c.op("Abs", c.op("Gather", row, place))), 1.0)
			return []string{c.op("Less", c.op("Gather", next, 0), 4.0), next}
		}, nought)[0]
	})},
}

func TestLoopsStream(t *testing.T) {
	for name, c := range streamingLoops {
		t.Run(name, func(t *testing.T) {
			f := c.body.build(18, "T", 4).file(t)
			compiled, err := compile(f, onnx.Options{})
			require.NoError(t, err)
			require.Equal(t, c.lookahead, compiled.Outputs()[0].Lookahead)
			requireLikeWhole(t, f, compiled, 4, c.shortest, c.shortest+1, c.shortest+2, 7, 20)
			requireLikeOnWindows(t, f, 6)
		})
	}
}

// requireLikeOnWindows compares a model of [T, 4] that runs on windows with each of those alone.
func requireLikeOnWindows(t *testing.T, f *onnx.File, size int) {
	compiled, err := compile(f, onnx.Options{Window: size, Hop: 2})
	require.NoError(t, err)
	x := noise(size+4, 4)
	got, err := streamtest.Run(compiled, streamtest.Tensors{"x": x}, 3)
	require.NoError(t, err)
	for i := range 3 {
		want, err := f.Eval(streamtest.Tensors{"x": is(x.Floats[i*8:][:size*4], size, 4)})
		require.NoError(t, err)
		require.NoError(t, streamtest.Close(want, stepOf(got, i)), "window %d", i)
	}
}

func TestLoopsComputeWhatONNXDefines(t *testing.T) {
	summing := func(goesOn func(b model, i, sum string) string) step {
		return func(b model, i string, v []string) []string {
			sum := b.op("Add", v[0], b.op("Gather", "x", i))
			return []string{goesOn(b, i, sum), sum, sum}
		}
	}
	always := func(b model, _, _ string) string { return b.Const(yes) }
	for name, c := range map[string]struct {
		most, starts any
		goesOn       func(b model, i, sum string) string
		want         floats
	}{
		"the count ends it":     {3, yes, always, floats{16, 11, 13, 16}},
		"the condition ends it": {9, "", func(b model, i, _ string) string { return b.op("Less", i, 1) }, floats{13, 11, 13}},
		"a value ends it":       {"", yes, func(b model, _, sum string) string { return b.op("Less", sum, 17.0) }, floats{20, 11, 13, 16, 20}},
		"it never starts":       {3, &pulse.Tensor{Type: pulse.Bool, Ints: ints{0}}, always, floats{10}},
		"a negative count":      {-1, yes, always, floats{10}},
	} {
		f := body(func(m model, _ string) string {
			results := m.while(c.most, c.starts, 2, summing(c.goesOn), 10.0)
			return m.op("Concat", m.vector(results[0]), results[1], attrs{"axis": 0})
		}).build(18, "T").file(t)
		x := ramp(100)
		for i := range x.Floats {
			x.Floats[i] = float32(i + 1)
		}
		got, err := f.Eval(streamtest.Tensors{"x": x})
		require.NoError(t, err, name)
		require.Equal(t, c.want, got["y"].Floats, name)
	}
	backward := body(func(m model, x string) string {
		sums := m.subgraph(2, func(b model, in []string) []string { return slices.Repeat([]string{b.op("Add", in[0], in[1])}, 2) })
		return m.several("Scan", 2, attrs{"body": sums, "num_scan_inputs": 1, "scan_input_directions": []int{1}, "scan_output_directions": []int{1}}, 0.0, x)[1]
	})
	got, err := backward.build(18, "T").file(t).Eval(streamtest.Tensors{"x": is(floats{1, 2, 4})})
	require.NoError(t, err)
	require.Equal(t, floats{7, 6, 4}, got["y"].Floats)
}

func TestLoopsThatCannotStream(t *testing.T) {
	for reason, b := range map[string]body{
		"goes backward in time": reading(func(b model, x, i string) string { return current(b, x, b.op("Sub", b.op("Sub", b.size(x, 0), 1), i)) }),
		"reverses time":         scanning(attrs{"scan_input_directions": []int{0, 1}}),
		"has a negative index":  reading(func(b model, x, i string) string { return current(b, x, b.op("Sub", i, 1)) }),
		"do not follow from the loop's counter": reading(func(b model, x, i string) string {
			return current(b, x, b.op("ArgMax", current(b, x, i), attrs{"keepdims": 0}))
		}),
		"takes the whole signal": reading(func(b model, x, i string) string { return b.op("MatMul", b.op("MatMul", x, current(b, x, i)), x) }),
		"length of the whole signal": reading(func(b model, x, i string) string {
			return b.op("Div", current(b, x, i), b.float(b.size(x, 0)))
		}),
		"a later step writes": filling(0, func(b model, _, buffer, i string) string { return current(b, buffer, b.op("Add", i, 1)) }),
		"move evenly":         filling(0, func(b model, _, buffer, _ string) string { return b.op("Gather", buffer, 0) }),
		"anew": func(m model, x string) string {
			return m.repeat(m.size(x, 0), 1, func(b model, _ string, v []string) []string { return []string{b.op("Tanh", v[0])} }, x)[0]
		},
		"no fixed size": func(m model, x string) string {
			return m.repeat(m.size(x, 0), 1, func(b model, i string, v []string) []string {
				return []string{b.op("Concat", b.rowsFrom(x, i, 1), v[0], attrs{"axis": 0})}
			}, noise(1, 4))[0]
		},
		"no comparison of a counter": func(m model, x string) string {
			return m.while(m.size(x, 0), yes, 1, func(b model, i string, _ []string) []string {
				value := b.op("Gather", current(b, x, i), 0)
				return []string{b.op("LessOrEqual", value, value), value} // false for a NaN
			})[0]
		},
		"keeps pace": func(m model, x string) string {
			return m.recurrence(m.op("Min", m.size(x, 0), 5000), func(b model, i string) string { return current(b, x, i) })[1]
		},
		"not limited to 256 steps": func(m model, x string) string {
			return m.while("", yes, 1, func(b model, _ string, v []string) []string {
				return []string{b.op("Less", b.op("Gather", v[0], 0), 2.0), b.op("Exp", v[0])}
			}, m.op("Gather", x, 0))[0]
		},
		"grows with the signal": func(m model, x string) string {
			list := m.repeat(m.size(x, 0), 1, func(b model, i string, v []string) []string {
				return []string{b.op("SequenceInsert", v[0], current(b, x, i), 0)}
			}, m.op("SequenceEmpty"))[0]
			return m.op("ConcatFromSequence", list, attrs{"axis": 0})
		},
	} {
		_, err := compile(b.build(18, "T", 4).file(t), onnx.Options{})
		require.ErrorIs(t, err, fault.Unbounded, reason)
		require.ErrorContains(t, err, reason)
		require.ErrorContains(t, err, `node "`)
	}
}

func TestAStepThatTheSignalSkipsCannotFail(t *testing.T) {
	f := body(func(m model, x string) string {
		return m.while(3, yes, 1, func(b model, i string, v []string) []string {
			place := b.op("Cast", current(b, x, i), attrs{"to": 7})
			return []string{b.op("Greater", place, 0), b.op("Add", v[0], b.op("Gather", floats{1, 10, 100}, place))}
		}, 0.0)[0]
	}).build(18, "T").file(t)
	model, err := compile(f, onnx.Options{Window: 3})
	require.NoError(t, err)
	requireStreams(t, model, streamtest.Tensors{"x": is(floats{2, 0, 77, 1, 2, 1})}, streamtest.Tensors{"y": is(floats{101, 120})}, "")
}

func TestALoopThatReadsPastTheEndFailsThere(t *testing.T) {
	pairs := body(func(m model, x string) string {
		return m.recurrence(m.op("Div", m.op("Add", m.size(x, 0), 1), 2), func(b model, i string) string {
			return current(b, x, b.op("Add", b.op("Mul", i, 2), 1))
		})[1]
	})
	_, err := streamtest.Run(compiled(t, pairs, 4), streamtest.Tensors{"x": noise(6, 4)}, 1)
	require.NoError(t, err)
	_, err = streamtest.Run(compiled(t, pairs, 4), streamtest.Tensors{"x": noise(7, 4)}, 1)
	require.ErrorIs(t, err, fault.InputLength)
}

func TestALoopTooLongToUnrollIsStillEvaluated(t *testing.T) {
	if testing.Short() {
		t.Skip("it unrolls up to the limit first")
	}
	x := streamtest.Tensors{"x": noise(20000, 4)}
	b := body(func(m model, x string) string {
		return m.repeat(m.size(x, 0), 1, func(b model, i string, _ []string) []string { return []string{current(b, x, i)} })[0]
	})
	got, err := b.build(18, "T", 4).file(t).Eval(x)
	require.NoError(t, err)
	require.Equal(t, x["x"].Floats, got["y"].Floats)
}

func TestATableCutWhereTheLengthSaysIsRefused(t *testing.T) {
	start := func(m model, x string) string { return m.op("Mod", m.size(x, 0), 2) }
	for name, b := range map[string]body{
		"a constant": func(m model, x string) string {
			return m.op("Add", x, m.rowsFrom(m.Const(noise(2, 4)), start(m, x), 1))
		},
		"in a loop": reading(func(b model, x, i string) string {
			return b.op("Add", current(b, x, i), b.rowsFrom(current(b, x, i), start(b, x), 1))
		}),
		"padded": func(m model, x string) string {
			return m.op("Add", x, m.op("Pad", noise(3), m.vector(start(m, x), m.op("Sub", 1, start(m, x)))))
		},
	} {
		_, err := compile(b.build(18, "T", 4).file(t), onnx.Options{})
		require.ErrorIs(t, err, fault.Unbounded, name)
	}
}

func TestALoopKeepsTheTimesOfItsSignal(t *testing.T) {
	later := call("Slice", ints{5}, ints{end}, ints{0}, ints{2})
	for _, name := range []string{"a gather by the counter", "the counter as a number", "a buffer", "a scan"} {
		g, err := then(later, streamingLoops[name].body).build(18, "T", 4).file(t).Graph(onnx.Options{})
		require.NoError(t, err)
		require.InDelta(t, 11, timing.Places(g.Outputs()[0].Wire)(3), 1e-9, name)
	}
}

func TestAnEndlessLoopIsRefused(t *testing.T) {
	endless := body(func(m model, x string) string {
		return m.repeat("", 1, func(_ model, _ string, v []string) []string { return v }, x)[0]
	})
	_, err := endless.build(18, "T", 4).file(t).Graph(onnx.Options{})
	require.ErrorIs(t, err, fault.ModelTooLarge)
}

func TestALoopIsRepeatableInBatchesAndAcrossSnapshots(t *testing.T) {
	for _, name := range []string{"a buffer that is read back", "a branch on the counter and the signal", "the counter as a number"} {
		model := compiled(t, streamingLoops[name].body, 4)
		batch := model.NewBatch()
		var streams []*streamtest.Recorder
		for i := range 5 {
			streams = append(streams, streamtest.Open(model, streamtest.Tensors{"x": noise(30+i, 4)}))
		}
		for range 4 {
			for i, s := range streams {
				require.NoError(t, s.Feed(1+i, batch))
			}
			batch.Run()
		}
		for i, s := range streams {
			snapshot, err := s.Snapshot(nil)
			require.NoError(t, err)
			s.Reopen()
			require.NoError(t, s.Restore(snapshot))
			got, err := s.Finish(7)
			require.NoError(t, err)
			want, err := streamtest.Run(model, streamtest.Tensors{"x": noise(30+i, 4)}, 1)
			require.NoError(t, err)
			require.NoError(t, streamtest.Identical(want, got), name)
		}
		stream, row := model.Open(func(pulse.Output) {}), noise(4).Floats
		require.Zero(t, testing.AllocsPerRun(20, func() { _ = stream.Write(row) }), name)
	}
}
