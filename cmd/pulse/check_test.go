package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
)

func TestInitWritesWhatCheckAccepts(t *testing.T) {
	t.Chdir(t.TempDir())
	m := &onnxtest.Model{}
	m.Output("scores", m.Op("Relu", nil, m.Input("imu", "B", "T", 3)), "B", "T", 3)
	require.NoError(t, os.WriteFile("sensor.onnx", m.Bytes(), 0o644))
	execute := func(args ...string) (string, error) {
		var out strings.Builder
		root := rootCommand()
		root.SetArgs(args)
		root.SetOut(&out)
		root.SetErr(&out)
		err := root.ExecuteContext(t.Context())
		return out.String(), err
	}

	_, err := execute("init", "sensor.onnx", "--rate", "250")
	require.NoError(t, err)
	out, err := execute("check", "sensor.yaml")
	require.NoError(t, err)
	assert.Contains(t, out, "output scores: rows of [3] at 250 Hz")

	_, err = execute("init", "sensor.onnx")
	assert.ErrorIs(t, err, fault.CannotSave, "an edited file must not be replaced")
	_, err = execute("check", "sensor.yaml", "--override", "imu.channels=4")
	assert.ErrorIs(t, err, fault.BadPipeline)

	_, err = execute("init", "gtcrn", "-o", "sensor.yaml", "--force")
	require.NoError(t, err)
	text, err := os.ReadFile("sensor.yaml")
	require.NoError(t, err)
	assert.Contains(t, string(text), "gtcrn/gtcrn.onnx")

	out, err = execute("check", "--schema")
	require.NoError(t, err)
	assert.Contains(t, out, `"$schema"`)
}
