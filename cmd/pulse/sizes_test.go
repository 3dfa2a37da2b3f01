package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

// cachedSum adds each step to as many before it as its cache holds, and passes its frame's length on.
func cachedSum() *onnxtest.Model {
	var m onnxtest.Model
	x := m.Input("x", "x_dynamic_axes_1", 1)
	length := m.Op("Cast", onnxtest.Attrs{"to": 1}, m.TypedInput("length", pulse.Int64, "length_dynamic_axes_1"))
	all := m.Op("Concat", onnxtest.Attrs{"axis": 1}, m.Input("cache", "cache_dynamic_axes_1", "cache_dynamic_axes_2"), x)
	m.Output("y", m.Op("ReduceSum", nil, all, m.Ints(1)))
	m.Output("encoded_lengths", length, "length_dynamic_axes_1")
	m.Output("cache_next", m.Op("Slice", nil, all, m.Ints(1), m.Ints(1<<40), m.Ints(1)), "a", "b")
	return &m
}

func TestACacheNeedsItsSize(t *testing.T) {
	model, input := cachedSum().Write(t), scratchFile(t, "in.csv", "x\n1\n2\n4\n8\n")
	run := func(flags ...string) invocation {
		return invoke(t, append([]string{"run", model, input, "--port", "y", "--window", "1", "--axis", "x=1", "--set", "length=1", "--carry", "cache_next=cache"}, flags...)...)
	}
	run().fails(fault.NeedsSize, "--shape cache=1,SIZE")
	run("--shape", "cache=1,SIZE").fails(fault.BadOption, `"SIZE" is no size`)
	const sums = "step,y\n0,1\n1,3\n2,7\n3,14\n"
	require.Equal(t, sums, run("--shape", "cache=1,2").succeeds())
	require.Equal(t, sums, run("--set", "cache=0,0").succeeds())

	draft := invoke(t, "init", model, "-o", "-", "--window", "1", "--axis", "x=1").succeeds()
	require.Contains(t, draft, "carry: {cache_next: cache}")
	require.Contains(t, draft, "set: {length: 1}")
	const open = "shapes: {cache: [1, SIZE]}"
	check := func(shapes string) invocation {
		text := strings.Replace(strings.Replace(draft, open, shapes, 1), "file: ", "file: "+model+" #", 1)
		return invoke(t, "run", scratchFile(t, "p.yaml", text), input, "--port", "y")
	}
	check(open).fails(fault.BadPipeline, `found "SIZE"; expected a whole number`)
	require.Contains(t, check("").stderr, "shapes: {cache: [1, SIZE]}")
	require.Regexp(t, `,7\n.*,14\n$`, check("shapes: {cache: [1, 2]}").succeeds())
	require.Contains(t, invoke(t, "init", model, "-o", "-", "--shape", "cache=1,2").succeeds(), "shapes: {cache: [1, 2]}\n")

	whole := invoke(t, "run", model, scratchArrays(t, arrays{"x": pulse.Floats([]float32{1}, 1, 1)}), "--whole", "--port", "y",
		"--set", "length=1", "--set", "cache=2", "--shape", "cache=1,3")
	require.Contains(t, whole.succeeds(), "7")
}

func TestAFileSettlesItsOwnChannels(t *testing.T) {
	var m onnxtest.Model
	m.Output("y", m.Op("ReduceSum", nil, m.Input("x", "batch", "channels", "T"), m.Ints(1)))
	got := invoke(t, "run", m.Write(t), scratchFile(t, "in.csv", "a,b,c\n1,2,3\n4,5,6\n"), "--axis", "x=2")
	require.Equal(t, "step,y\n0,6\n1,15\n", got.succeeds())
}

func TestWhatIsNoSoundIsNotClippedIntoNoise(t *testing.T) {
	gain := scratchFile(t, "gain.yaml", "version: 1\ninputs: {x: {rate: 8000}}\nstages: {y: {type: scale}}\noutputs: [y]\n")
	run := func(samples string, flags ...string) invocation {
		return invoke(t, append([]string{"run", gain, scratchFile(t, "in.csv", samples), "-o", scratchPath(t, "out.wav")}, flags...)...)
	}
	require.Contains(t, run("x\n0.5\n1.5\n").stderr, "1 samples did not fit")
	run("x\n0.5\n-900\n").fails(fault.CannotSave, "-900", "--encoding f32le")
	run("x\n0.5\n-900\n", "--encoding", "f32le").succeeds()
}

func TestCorpusCaches(t *testing.T) {
	folder := filepath.Join(testkit.Corpus(t, "field"), "unknown_cache_size")
	invoke(t, "run", filepath.Join(folder, "model.onnx"), filepath.Join(folder, "input.npz"), "--window", "4", "--axis", "x=1", "--carry", "cache_next=cache").
		fails(fault.NeedsSize, "--shape cache=1,SIZE,5")

	model := filepath.Join(testkit.Corpus(t, "field"), "lengths_are_not_state", "model.onnx")
	for _, got := range []invocation{invoke(t, "inspect", model), invoke(t, "init", model, "-o", "-")} {
		require.Contains(t, got.stdout+got.stderr, "cache_last_time_next")
		require.NotRegexp(t, `encoded_lengths(=|: )length`, got.stdout+got.stderr)
	}
}

func TestAFlagIsNeverIgnoredOrRounded(t *testing.T) {
	var m onnxtest.Model
	m.Output("y", m.Op("Mul", nil, m.Input("x", "T", 2), m.Op("Cast", onnxtest.Attrs{"to": 1}, m.TypedInput("lengths", pulse.Int64, "n"))))
	model, x, npy := m.Write(t), pulse.Floats([]float32{1, 2, 3, 4}, 2, 2), scratchPath(t, "x.npy")
	require.NoError(t, signal.WriteNPY(npy, x))
	npz := scratchArrays(t, arrays{"x": x})

	require.Equal(t, "step,y_0,y_1\n0,2,1\n1,4,3\n", invoke(t, "run", model, npy, "--set", "lengths=1", "--columns", "2,1").succeeds())
	invoke(t, "run", model, npz, "--set", "lengths=1", "--columns", "2,1").fails(fault.BadOption, "--columns")
	invoke(t, "run", model, npz, "--set", "lengths=1", "--rate", "100", "--input-rate", "50").fails(fault.BadRate, "not resampled")
	invoke(t, "run", model, npz, "--set", "lengths=1.5").fails(fault.InputShape, "fraction")
	invoke(t, "run", model, npz).fails(fault.NeedsAxis, "--set lengths=1000000000000000")
}
