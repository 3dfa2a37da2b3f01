package onnx_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

// A generated case is what the scripts in tools write into case.json.
type generated struct {
	Options   onnx.Options
	Lookahead map[string]int64
	// Slack is look-ahead that the graph's structure needs, and that no measurement of values shows.
	Slack int64
	// Refused matches the error of a model that must be refused.
	Refused string
	// These are the fields of the same names in tools/extremes.
	ByStep, MayBeRefused bool
	Disputed             string
}

// eachGenerated runs a test on each case in the folder that an environment variable names.
func eachGenerated(t *testing.T, variable string, test func(t *testing.T, folder string, c generated)) {
	if os.Getenv(variable) == "" {
		t.Skip(variable + " is not set")
	}
	eachCaseIn(t, os.Getenv(variable), test)
}

func eachCaseIn(t *testing.T, parent string, test func(t *testing.T, folder string, c generated)) {
	paths, _ := filepath.Glob(filepath.Join(parent, "*", "case.json"))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			var c generated
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(text, &c))
			test(t, filepath.Dir(path), c)
		})
	}
}

// TestZoo streams the models that tools/export_zoo.py writes.
func TestZoo(t *testing.T) { eachGenerated(t, "PULSE_ZOO", requireExported) }

// requireExported checks an exported model at every recorded length, or that it is refused at the right node.
func requireExported(t *testing.T, folder string, c generated) {
	f, inputs, want := readCase(t, folder)
	if c.Options.Carry != nil {
		require.Equal(t, c.Options.Carry, f.LikelyCarry())
	} else if c.Options.Window == 0 {
		requireWhole(t, f, inputs, want)
	}
	model, err := compile(f, c.Options)
	if c.Refused != "" {
		require.ErrorIs(t, err, fault.Unbounded)
		require.Regexp(t, c.Refused, strings.Split(err.Error(), "cannot stream")[0])
		return
	}
	require.NoError(t, err)
	paths, _ := filepath.Glob(filepath.Join(folder, "input*.npz"))
	for _, path := range paths {
		inputs, err := signal.ReadNPZ(path)
		require.NoError(t, err)
		want, err := signal.ReadNPZ(filepath.Join(folder, strings.Replace(filepath.Base(path), "input", "expected", 1)))
		require.NoError(t, err)
		requireStreams(t, model, inputs, want, filepath.Base(path))
	}
	for _, port := range model.Outputs() {
		if measured, timed := c.Lookahead[port.Name]; timed {
			require.LessOrEqual(t, port.Lookahead, measured+c.Slack, "the look-ahead of %s", port.Name)
		}
	}
}

// TestGeneratedOperatorCases runs the cases that tools/export_operator_cases.py writes.
func TestGeneratedOperatorCases(t *testing.T) {
	eachGenerated(t, "PULSE_OPERATOR_CASES", func(t *testing.T, folder string, c generated) {
		if c.Refused == "" {
			f, inputs, want := readCase(t, folder)
			requireWhole(t, f, inputs, want)
			requireLowered(t, f, inputs, want)
			return
		}
		f, err := onnx.Read(filepath.Join(folder, "model.onnx"))
		if err == nil {
			_, inputs, _ := readCase(t, folder)
			_, err = f.Eval(inputs)
		}
		require.ErrorIs(t, err, fault.Unsupported)
		require.Regexp(t, c.Refused, err.Error())
	})
}

func compile(f *onnx.File, opts onnx.Options) (*pulse.Model, error) {
	g, err := f.Graph(opts)
	if err != nil {
		return nil, err
	}
	return ops.Compile(g)
}

// requireStreams checks that every pulse size gives the same bits, and that they are right.
func requireStreams(t *testing.T, model *pulse.Model, inputs, want streamtest.Tensors, what string) {
	t.Helper()
	first, err := streamtest.Run(model, inputs, 1)
	require.NoError(t, err, what)
	require.NoError(t, streamtest.Close(want, first), what)
	for _, size := range []int{13, 500} {
		got, err := streamtest.Run(model, inputs, size)
		require.NoError(t, err, what)
		require.NoError(t, streamtest.Identical(first, got), "%s at pulse %d", what, size)
	}
}
