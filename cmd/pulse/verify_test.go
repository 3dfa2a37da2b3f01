package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// forgetful is a running sum whose streaming form keeps no state.
type forgetful struct{}

func (forgetful) Name() string { return "Forgetful" }

func (forgetful) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return []pulse.Fact{{Type: pulse.Float32, Shape: t.In[0].Shape}}, nil
}

func (forgetful) Eval(c *pulse.Call) error {
	var sum float32
	for i, value := range c.In[0].Floats {
		sum += value
		c.Out[0].Floats[i] = sum
	}
	return nil
}

func (forgetful) State([]pulse.Fact) []*pulse.Tensor { return nil }

func (f forgetful) Step(c *pulse.Call) error { return f.Eval(c) }

var errForgetful = onnx.Register("Forgetful", func(onnx.Attributes) (pulse.Op, error) { return forgetful{}, nil })

func TestVerifyPassesOnGivenAndGeneratedInput(t *testing.T) {
	model := centredConv().Write(t)
	require.Contains(t, invoke(t, "verify", model).succeeds(), "ok: ")
	got := invoke(t, "verify", model, scratchArrays(t, arrays{"x": noiseOf(2, 2, 77)}), "--pulse", "2,5").succeeds()
	require.Regexp(t, `(?s)y +77 steps.*on 77 input steps.*pulses 2, 5\n`, got)
	got = invoke(t, "verify", scratchFile(t, "alarm.yaml", alarmPipeline), scratchFile(t, "in.csv", alarmReadings)).succeeds()
	require.Regexp(t, `alarm +2 events`, got)

	invoke(t, "verify", model, scratchArrays(t, arrays{"x": noiseOf(1, 2, 0)})).fails(fault.InputLength, "nothing to compare")
	invoke(t, "verify", model, "--pulse", "0").fails(fault.BadOption, "--pulse")
	invoke(t, "verify", model, "--length", "0").fails(fault.BadOption, "--length")
	invoke(t, "verify", model, "--length", "2000000000").fails(fault.BadOption, "--length")
}

func TestVerifyNamesTheNodeThatDiffers(t *testing.T) {
	require.NoError(t, errForgetful)
	var m onnxtest.Model
	m.Named("culprit", "Forgetful", nil, []string{m.Op("Tanh", nil, m.Input("x", "T"))}, "sum")
	m.Output("y", m.Op("Neg", nil, m.Op("Sin", nil, "sum")))
	invoke(t, "verify", m.Write(t)).fails(fault.Mismatch, `output "y"`, `the first node that differs is node "culprit"`)
}

func TestVerifyAgainstExpectedOutputs(t *testing.T) {
	var m onnxtest.Model
	x := m.Input("x", 1, 2, "T")
	m.Output("doubled", m.Op("Add", nil, x, x))
	m.Output("negated", m.Op("Neg", nil, x))
	model, input := m.Write(t), scratchArrays(t, arrays{"x": pulse.Floats([]float32{1, 2, 3, 4, 5, 6}, 1, 2, 3)})
	against := func(expected arrays) invocation {
		return invoke(t, "verify", model, input, "--long", "0", "--expected", scratchArrays(t, expected))
	}
	doubled, negated := pulse.Floats([]float32{2, 4, 6, 8, 10, 12}, 1, 2, 3), pulse.Ints([]int64{-1, -2, -3, -4, -5, -6}, 2, 3)
	for _, expected := range []arrays{{"doubled": doubled, "negated": negated}, {"arr_0": doubled, "arr_1": negated}} {
		require.Regexp(t, `ok: doubled equals .*\nok: negated equals `, against(expected).succeeds())
	}
	timeMajor := against(arrays{"doubled": pulse.Floats([]float32{2, 8, 4, 10, 6, 12}, 3, 2), "negatd": negated}).succeeds()
	require.Regexp(t, `ok: doubled .*\nnot compared: .* output negated\nnot compared: no output is named negatd\n`, timeMajor)

	wrong := against(arrays{"doubled": pulse.Floats([]float32{2, 4, 6, 8, 10, 12.01}, 1, 2, 3)})
	wrong.fails(fault.Mismatch, `output "doubled" is 12 in step 2 of 3, and 12.01 in `, "onnxruntime")
	require.Empty(t, wrong.stdout)
	against(arrays{"doubled": noiseOf(1, 2, 4)}).fails(fault.Mismatch, "[1, 2, 3]", "[1, 2, 4]")
	against(arrays{"y": doubled}).fails(fault.UnknownName, "doubled, negated")
	invoke(t, "verify", model, "--expected", input).fails(fault.Usage, "INPUT")
}

func TestVerifyAgainstOneSignal(t *testing.T) {
	gain := scratchFile(t, "gain.yaml", "version: 1\ninputs: {x: {rate: 10}}\nstages: {y: {type: scale, factor: 2}}\noutputs: [y]\n")
	against := func(table string) invocation {
		return invoke(t, "verify", gain, scratchFile(t, "in.csv", "x\n1\n2\n"), "--expected", scratchFile(t, "out.csv", table))
	}
	require.Regexp(t, `ok: y equals .*\nok: so too on a long input of \d{6} steps`, against("time_s,y\n0,2\n0.1,4\n").succeeds())
	against("y\n2\n5\n").fails(fault.Mismatch, "step 1")
}

func TestVerifyNotesWhereTheModelItselfEnds(t *testing.T) {
	var m onnxtest.Model
	x, offset := m.Input("x", 1), m.TypedInput("offset", pulse.Int64, 1)
	m.Output("y", m.Op("Add", nil, x, m.Op("Gather", nil, m.Const(noiseOf(50)), offset)))
	m.Output("next", m.Op("Add", nil, offset, m.Int(1)))
	got := invoke(t, "verify", m.Write(t), "--carry", "next=offset", "--length", "40", "--long", "200").succeeds()
	require.Regexp(t, `long input of 50 steps.*\nnote: the model itself has no result for a longer input`, got)
}

func TestVerifyStaysWithinATableOfPositions(t *testing.T) {
	var m onnxtest.Model
	x := m.Input("x", "T")
	start := m.Const(pulse.Ints([]int64{0}, 1))
	m.Output("y", m.Op("Add", nil, x, m.Op("Slice", nil, m.Const(noiseOf(5000)), start, m.Op("Shape", nil, x))))
	require.Regexp(t, `long input of 4096 steps.*\nnote: .*a table of 5000`, invoke(t, "verify", m.Write(t)).succeeds())
}
