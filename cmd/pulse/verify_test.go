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
