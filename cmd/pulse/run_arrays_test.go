package main

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

// centredConv takes [B, 2, T] to [B, 3, T], and looks two steps ahead.
func centredConv() *onnxtest.Model {
	var m onnxtest.Model
	y := m.Op("Conv", onnxtest.Attrs{"pads": []int{2, 2}}, m.Input("x", "B", 2, "T"), m.Const(noiseOf(3, 2, 5)), m.Const(noiseOf(3)))
	m.Output("y", y, "B", 3, "T")
	return &m
}

// accumulator is a step model that adds its frame, times a gain, to its state.
func accumulator(t *testing.T, frame ...any) string {
	var m onnxtest.Model
	scaled := m.Op("Mul", nil, m.Input("x", frame...), m.Input("gain"))
	sum := m.Op("Add", nil, scaled, m.Input("state", 1, 2))
	m.Output("sum", sum, frame...)
	m.Output("next", sum, 1, 2)
	return m.Write(t)
}

func TestRunGivesTheWholeOutputAtEveryPulse(t *testing.T) {
	model, input := centredConv().Write(t), scratchArrays(t, arrays{"x": noiseOf(3, 2, 101)})
	whole, first := runToArrays(t, model, input, "--whole"), runToArrays(t, model, input)
	require.Equal(t, []int{3, 3, 101}, whole["y"].Shape, "the batch is taken from the array")
	require.NoError(t, streamtest.Close(whole, first))
	for _, size := range []int{1, 13, 500} {
		require.NoError(t, streamtest.Identical(first, runToArrays(t, model, input, "--pulse", strconv.Itoa(size))))
	}
}

func TestRunGivesEmptyOutputForEmptyInput(t *testing.T) {
	got := runToArrays(t, centredConv().Write(t), scratchArrays(t, arrays{"x": noiseOf(1, 2, 0)}))
	require.Equal(t, []int{1, 3, 0}, got["y"].Shape)
}

func TestRunWritesSeveralRatesAndTypesInStep(t *testing.T) {
	var m onnxtest.Model
	fast := m.Op("MaxPool", onnxtest.Attrs{"kernel_shape": []int{3}, "strides": []int{3}}, m.Input("fast", 1, 1, "3*T"))
	kept := m.Op("Where", nil, m.TypedInput("keep", pulse.Bool, 1, 1, "T"), fast, m.Input("floor", 1))
	m.Output("kept", kept)
	m.Output("positive", m.Op("Greater", nil, kept, m.Float(0)))
	m.Output("doubled", m.Op("Mul", nil, m.TypedInput("count", pulse.Int64, "T"), m.Int(2)))
	model := m.Write(t)
	inputs := arrays{
		"fast":  pulse.Floats([]float32{1, 2, 3, 6, 5, 4, 7, 9, 8}, 1, 1, 9),
		"keep":  {Type: pulse.Bool, Shape: []int{1, 1, 3}, Ints: []int64{1, 0, 1}},
		"floor": pulse.Floats([]float32{-1}, 1),
		"count": pulse.Ints([]int64{1, 1<<40 + 1, -3}),
	}
	want := arrays{
		"kept":     pulse.Floats([]float32{3, -1, 9}, 1, 1, 3),
		"positive": {Type: pulse.Bool, Shape: []int{1, 1, 3}, Ints: []int64{1, 0, 1}},
		"doubled":  pulse.Ints([]int64{2, 1<<41 + 2, -6}),
	}
	for _, flag := range []string{"--pulse=1", "--pulse=4", "--pulse=100", "--whole"} {
		require.Equal(t, want, runToArrays(t, model, scratchArrays(t, inputs), flag), flag)
	}
	inputs["count"] = pulse.Ints([]int64{1, 2})
	invoke(t, "run", model, scratchArrays(t, inputs)).fails(fault.InputLength, `"count" has 2 steps`)
	inputs["count"] = pulse.Floats([]float32{1, 2.5, 3})
	invoke(t, "run", model, scratchArrays(t, inputs)).fails(fault.InputShape, "2.5", "i64")
	invoke(t, "run", model, scratchFile(t, "one.csv", "a\n1\n"), "--set", "floor=0").fails(fault.InputShape, "fast, keep, count", ".npz")
}

func TestRunFindsAStepModelsTimeAxisInItsArrays(t *testing.T) {
	frames, sums := []float32{1, 2, 3, 4, 5, 6}, []float32{2, 4, 8, 12, 18, 24}
	for name, c := range map[string]struct {
		declared []any
		given    []int
	}{
		"stacked in front":          {[]any{1, 2}, []int{3, 1, 2}},
		"joined":                    {[]any{1, 2}, []int{3, 2}},
		"stacked with a batch":      {[]any{"batch", 2}, []int{3, 1, 2}},
		"stacked with no size told": {[]any{"rows", "columns"}, []int{3, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			input := scratchArrays(t, arrays{"x": pulse.Floats(frames, c.given...), "gain": pulse.Floats([]float32{2})})
			want, model := arrays{"sum": pulse.Floats(sums, c.given...)}, accumulator(t, c.declared...)
			require.Equal(t, want, runToArrays(t, model, input, "--carry", "next=state"))
			require.Equal(t, want, runToArrays(t, model, input, "--carry", "next=state", "--whole"))
		})
	}
}

func TestRunStartsStateFromFlagsOrArrays(t *testing.T) {
	model, x, start := accumulator(t, 1, 2), pulse.Floats([]float32{1, 2}, 1, 2), pulse.Floats([]float32{10, 20}, 1, 2)
	file := scratchPath(t, "start.npy")
	require.NoError(t, signal.WriteNPY(file, start))
	for _, args := range [][]string{
		{scratchArrays(t, arrays{"x": x, "state": start})},
		{scratchArrays(t, arrays{"x": x}), "--set", "state=10,20"},
		{scratchArrays(t, arrays{"x": x}), "--set", "state=" + file},
	} {
		got := runToArrays(t, append([]string{model, "--carry", "next=state", "--set", "gain=0.5"}, args...)...)
		require.Equal(t, arrays{"sum": pulse.Floats([]float32{10.5, 21}, 1, 1, 2)}, got, args)
	}
}

func TestRunReadsNPYInEitherLayout(t *testing.T) {
	model, own, timeMajor := centredConv().Write(t), scratchPath(t, "own.npy"), scratchPath(t, "rows.npy")
	require.NoError(t, signal.WriteNPY(own, pulse.Floats([]float32{1, 2, 3, 4, 5, 6}, 1, 2, 3)))
	require.NoError(t, signal.WriteNPY(timeMajor, pulse.Floats([]float32{1, 4, 2, 5, 3, 6}, 3, 2)))
	want, output := runToArrays(t, model, own), scratchPath(t, "y.npy")
	invoke(t, "run", model, timeMajor, "-o", output).succeeds()
	got, err := signal.ReadNPY(output)
	require.NoError(t, err)
	require.Equal(t, want["y"], got)
	require.Equal(t, []int{1, 3, 3}, got.Shape)
}

func TestWholeRunsWhatCannotStream(t *testing.T) {
	var m onnxtest.Model
	x := m.Input("x", "T", 1)
	m.Output("centred", m.Op("Sub", nil, x, m.Op("ReduceMean", nil, x, m.Ints(0))))
	model, input := m.Write(t), scratchFile(t, "x.csv", "x\n1\n2\n6\n")
	invoke(t, "run", model, input).fails(fault.Unbounded, "ReduceMean", "--window")
	require.Equal(t, "step,centred\n0,-2\n1,-1\n2,3\n", invoke(t, "run", model, input, "--whole").succeeds())
	require.Equal(t, "step,centred_0,centred_1\n0,-0.5,0.5\n1,-2,2\n", invoke(t, "run", model, input, "--window=2", "--hop=1").succeeds())
	require.Equal(t, "time_s,centred_0,centred_1\n0.1,-0.5,0.5\n0.2,-2,2\n", invoke(t, "run", model, input, "--window=2", "--hop=1", "--rate=10").succeeds(),
		"a window has the time of its last step")
}

func TestRunNamesTheCauseOfBadInput(t *testing.T) {
	whole, model := string(centredConv().Bytes()), centredConv().Write(t)
	good := scratchArrays(t, arrays{"x": noiseOf(1, 2, 9)})
	for _, mode := range []string{"--pulse=1", "--whole"} {
		run := func(model, input string, flags ...string) invocation {
			return invoke(t, append([]string{"run", model, input, mode, "-o", scratchPath(t, "y.npz")}, flags...)...)
		}
		run(scratchFile(t, "m.onnx", ""), good).fails(fault.NotModel, "empty")
		run(scratchFile(t, "m.onnx", whole[:len(whole)/2]), good).fails(fault.NotModel, "truncated")
		run(scratchFile(t, "m.onnx", "<!DOCTYPE html><html>"), good).fails(fault.NotModel, "21 bytes", "<!DOCTYPE")
		run("silero", good).fails(fault.ModelNotFound, "silero-vad")
		run(model, "absent.npz").fails(fault.FileUnreadable, "absent.npz")
		run(model, scratchFile(t, "x.npz", "")).fails(fault.FileMalformed, "x.npz")
		run(model, scratchArrays(t, arrays{"x": noiseOf(2, 9)})).fails(fault.InputShape, `"x"`, "9]")
		run(model, scratchArrays(t, arrays{"a": noiseOf(1, 2, 9), "b": noiseOf(1)})).fails(fault.InputShape, `"x"`, "a, b")
		run(model, good, "--set", "z=1").fails(fault.UnknownName, `"z"`)
		run(model, good, "--port", "z").fails(fault.UnknownName, `"z"`)
	}
	invoke(t, "run", model, scratchArrays(t, arrays{"x": noiseOf(1, 5, 9)})).fails(fault.InputShape, "[1, 5, 9]", "[1, 2, T]")
	invoke(t, "run", model, good, "--pulse=0").fails(fault.BadOption, "--pulse")
	invoke(t, "run", model, good, "-o", scratchPath(t, "y.mp3")).fails(fault.BadOption, ".npz")
	invoke(t, "run", model, good, "-o", good).fails(fault.BadOption, "would replace")
	invoke(t, "run", model).fails(fault.Usage, "MODEL INPUT")
}
