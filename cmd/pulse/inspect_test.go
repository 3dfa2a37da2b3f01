package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/inspect"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
)

func TestInspectReportsLookaheadStateAndWork(t *testing.T) {
	model := centredConv().Write(t)
	var report map[string]any
	require.NoError(t, json.Unmarshal([]byte(invoke(t, "inspect", model, "--json", "--rate", "100").succeeds()), &report))
	require.Equal(t, map[string]any{"y": map[string]any{
		"index": 0.0, "type": "f32", "row": []any{1.0, 3.0}, "axis": 2.0, "steps": 1.0, "per": 1.0,
		"rate_hz": 100.0, "lookahead": 2.0, "lookahead_ms": 20.0,
	}}, report["outputs"])
	require.GreaterOrEqual(t, report["state_bytes"], 4*2*4.0, "four rows of two floats are history")
	require.Equal(t, 3*2*5.0, report["multiply_adds"])

	require.Regexp(t, `output +y +f32 +\[1, 3, T\] +100 Hz +2 steps \(20 ms\)`, invoke(t, "inspect", model, "--rate", "100").succeeds())
	require.Regexp(t, `(?s)1 per 1 +2 steps\n.*NODE.*STATE`, invoke(t, "inspect", model, "--plan").succeeds())
}

func TestInspectPrintsTheGraphAfterAnyPass(t *testing.T) {
	model := centredConv().Write(t)
	printed := map[string]string{}
	for _, pass := range inspect.Passes() {
		printed[pass] = invoke(t, "inspect", model, "--graph", pass).succeeds()
		require.Contains(t, printed[pass], "Conv")
	}
	require.NotEqual(t, printed["typed"], printed["pulse"])
	invoke(t, "inspect", model, "--graph", "pulsed").fails(fault.UnknownName, "there are: pulse,")

	var refused onnxtest.Model
	refused.Output("y", refused.Op("Softmax", nil, refused.Input("x", "T")))
	require.Contains(t, invoke(t, "inspect", refused.Write(t), "--graph", "typed").succeeds(), "Softmax")
	invoke(t, "inspect", refused.Write(t)).fails(fault.Unbounded, "Softmax")
}

func TestInspectListsNodesAndPrintsDot(t *testing.T) {
	model := centredConv().Write(t)
	require.NotContains(t, invoke(t, "inspect", model).succeeds(), "NODE")
	require.Regexp(t, `\n\* \S+ +Conv +\[1, 3, T\] +1 per 1 +2 steps +32 B +30 `, invoke(t, "inspect", model, "--nodes").succeeds())
	require.Regexp(t, `(?s)^digraph .*Conv.*color=red.*}\n$`, invoke(t, "inspect", model, "--graph", "pulse", "--dot").succeeds())
	invoke(t, "inspect", model, "--dot").fails(fault.BadOption, "--dot needs --graph", "typed")
}
