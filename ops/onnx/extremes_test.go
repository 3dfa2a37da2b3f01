package onnx_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

var refusals = []fault.Code{fault.Unbounded, fault.NoRule, fault.InputLength, fault.PlanTooLarge}

// TestExtremeCases runs the cases that tools/export_extreme_cases.py writes, whole and streamed.
func TestExtremeCases(t *testing.T) {
	eachGenerated(t, "PULSE_EXTREME_CASES", func(t *testing.T, folder string, c generated) {
		f, inputs, want := readCase(t, folder)
		otherwise := want
		if c.Disputed != "" {
			var err error
			otherwise, err = signal.ReadNPZ(filepath.Join(folder, "otherwise.npz"))
			require.NoError(t, err)
		}
		check := func(how string, got streamtest.Tensors) {
			if !c.ByStep {
				require.NoError(t, streamtest.Close(want, got), how)
				return
			}
			for step := range slices.Collect(maps.Values(want))[0].Shape[0] {
				err := streamtest.Close(stepOf(want, step), stepOf(got, step))
				if err != nil && streamtest.Close(stepOf(otherwise, step), stepOf(got, step)) != nil {
					t.Errorf("%s, of %s: %v", how, textOf(stepOf(inputs, step)), err)
				}
			}
			for name, y := range want {
				require.Equal(t, y.Shape, got[name].Shape, how)
			}
		}
		got, err := f.Eval(inputs)
		if err != nil && c.MayBeRefused && strings.Contains(err.Error(), "runtimes differ") {
			t.Skip(err)
		}
		require.NoError(t, err)
		check("whole", got)

		model, err := compile(f, onnx.Options{})
		if err == nil {
			got, err = streamtest.Run(model, inputs, 1)
		}
		if c.MayBeRefused && slices.Contains(refusals, fault.CodeOf(err, "")) {
			t.Skip(err)
		}
		require.NoError(t, err)
		check("streamed", got)
		again, err := streamtest.Run(model, inputs, 37)
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(got, again))
	})
}

// stepOf cuts one place from the first axis of each tensor.
func stepOf(all streamtest.Tensors, step int) streamtest.Tensors {
	cut := streamtest.Tensors{}
	for name, x := range all {
		cut[name] = &pulse.Tensor{Type: x.Type, Shape: x.Shape[1:]}
		if size := cut[name].Len(); x.Type == pulse.Float32 {
			cut[name].Floats = x.Floats[step*size:][:size]
		} else {
			cut[name].Ints = x.Ints[step*size:][:size]
		}
	}
	return cut
}

func textOf(all streamtest.Tensors) (text string) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text += fmt.Sprint(all[name].Floats, all[name].Ints)
	}
	return text
}
