package main

import (
	"archive/zip"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/internal/testkit/tflitetest"
	"github.com/pulsed/pulsed/pulse"
)

// dtypesOf returns the NumPy type of each array of a file.
func dtypesOf(t *testing.T, path string) map[string]string {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer archive.Close()
	types := map[string]string{}
	for _, entry := range archive.File {
		file, err := entry.Open()
		require.NoError(t, err)
		data, err := io.ReadAll(file)
		require.NoError(t, err)
		types[entry.Name] = regexp.MustCompile(`'descr': '...'`).FindString(string(data))
	}
	return types
}

func requireRuns(t *testing.T, c tflitetest.Case, flags ...string) {
	output := scratchPath(t, "output.npz")
	invoke(t, append([]string{"run", c.Model(), filepath.Join(c.Folder, "input.npz"), "-o", output}, flags...)...).succeeds()
	require.NoError(t, c.Check(c.Arrays(t, "expected"), arraysOf(t, output)))
	require.Equal(t, dtypesOf(t, filepath.Join(c.Folder, "expected.npz")), dtypesOf(t, output))
}

func TestRunTFLiteCorpus(t *testing.T) {
	for _, c := range tflitetest.Corpus(t) {
		t.Run(c.Name(), func(t *testing.T) { requireRuns(t, c) })
	}
}

func TestRunTFLiteOnArrays(t *testing.T) {
	for name, flags := range map[string][]string{
		"conv2d.fixed.uint8": nil, "transposed.fixed.16x8": {"--pulse", "3"}, "stateful.fixed.float": nil, "dilated.open.int8": nil,
		"internal_state.fixed.int8": {"--whole"}, "external_state.fixed.int8": {"--carry", "next_cache=cache"},
	} {
		t.Run(name, func(t *testing.T) { requireRuns(t, tflitetest.Converted(t, name), flags...) })
	}
}

func onlyArray(t *testing.T, values arrays) *pulse.Tensor {
	require.Len(t, values, 1)
	return slices.Collect(maps.Values(values))[0]
}

func tableOf(t *testing.T, values []float32, columns int) string {
	var text strings.Builder
	for i, value := range values {
		text.WriteString(strconv.FormatFloat(float64(value), 'g', -1, 32) + map[bool]string{false: ",", true: "\n"}[(i+1)%columns == 0])
	}
	return scratchFile(t, "input.csv", text.String())
}

// The model takes frames of [1, 2, 8], and has a variable.
func TestTFLiteTakesASignalInAnyForm(t *testing.T) {
	c := tflitetest.Converted(t, "internal_state.fixed.float")
	x, want := onlyArray(t, c.Arrays(t, "input")), onlyArray(t, c.Arrays(t, "expected"))
	shaped := func(shape ...int) string { return scratchArrays(t, arrays{"frames": pulse.Floats(x.Floats, shape...)}) }
	for name, input := range map[string]string{
		"rows": tableOf(t, x.Floats, 8), "frames": tableOf(t, x.Floats, 16), "samples": tableOf(t, x.Floats, 2),
		"long array": shaped(1, 8, 8), "time-major array": shaped(8, 8), "frames without a batch": shaped(4, 2, 8),
		"flat frames": shaped(4, 16),
	} {
		t.Run(name, func(t *testing.T) {
			got := onlyArray(t, runToArrays(t, c.Model(), input))
			require.Equal(t, want.Shape, got.Shape)
			if name != "samples" { // Those lie along the last axis.
				require.InDeltaSlice(t, want.Floats, got.Floats, 1e-4)
			}
		})
	}
	invoke(t, "run", c.Model(), tableOf(t, x.Floats, 4)).fails(fault.BadChannels, "8")
	invoke(t, "run", c.Model(), filepath.Join(c.Folder, "input.npz"), "--hop", "1").fails(fault.BadOption, "frames already")
}

func TestTFLiteQuantisesAFloatSignal(t *testing.T) {
	floats, integers := tflitetest.Converted(t, "internal_state.fixed.float"), tflitetest.Converted(t, "internal_state.fixed.int8")
	x := noiseOf(6, 1, 2, 8)
	want := onlyArray(t, runToArrays(t, floats.Model(), scratchArrays(t, arrays{"frames": x})))
	got := onlyArray(t, runToArrays(t, integers.Model(), tableOf(t, x.Floats, 8), "--port", "scores"))
	require.Equal(t, pulse.Float32, got.Type)
	require.InDeltaSlice(t, want.Floats, got.Floats, 0.05*float64(slices.Max(want.Floats)))

	unsigned := &pulse.Tensor{Type: pulse.Int32, Shape: []int{1, 1, 2, 8}, Ints: slices.Repeat([]int64{200}, 16)}
	invoke(t, "run", integers.Model(), scratchArrays(t, arrays{"frames": unsigned})).fails(fault.InputShape, "it holds 200, and the model takes i8")
}

func TestTFLiteOnOverlappingWindows(t *testing.T) {
	c, x := tflitetest.Converted(t, "wake_word.fixed.float"), noiseOf(28, 8)
	stack := pulse.Floats(slices.Concat(x.Floats[:160], x.Floats[32:192], x.Floats[64:]), 3, 1, 20, 8, 1)
	want := runToArrays(t, c.Model(), scratchArrays(t, arrays{"features": stack}))
	require.NoError(t, streamtest.Close(want, runToArrays(t, c.Model(), tableOf(t, x.Floats, 8), "--hop", "4")))
}

func TestTFLiteWithExplicitStateProposesItsPairs(t *testing.T) {
	c := tflitetest.Converted(t, "external_state.fixed.int8")
	invoke(t, "run", c.Model(), tableOf(t, noiseOf(4, 8).Floats, 8)).fails(fault.NeedsCarry, "--carry ")
	invoke(t, "run", c.Model(), tableOf(t, noiseOf(4, 32).Floats, 32)).fails(fault.InputShape, "--carry ")
}

func TestOtherCommandsTakeTFLite(t *testing.T) {
	for name, columns := range map[string]int{"internal_state.fixed.int8": 8, "external_state.fixed.int8": 8, "micro_speech.fixed.int8": 490, "gru.open.float": 3} {
		t.Run(name, func(t *testing.T) {
			c, draft := tflitetest.Converted(t, name), scratchPath(t, "model.yaml")
			invoke(t, "init", c.Model(), "-o", draft).succeeds()
			invoke(t, "check", draft).succeeds()
			var flags []string
			for output, input := range c.Carry {
				flags = []string{"--carry", output + "=" + input}
			}
			input := tableOf(t, noiseOf(6, columns).Floats, columns)
			bare, piped := runToArrays(t, append([]string{c.Model(), input}, flags...)...), runToArrays(t, draft, input)
			values := func(all arrays) (lists [][]float32) {
				for _, x := range all {
					lists = append(lists, x.Floats)
				}
				return lists
			}
			require.ElementsMatch(t, values(bare), values(piped))

			require.Contains(t, invoke(t, append([]string{"inspect", c.Model(), "--rate", "100"}, flags...)...).succeeds(), "100 Hz")
			given, expected := filepath.Join(c.Folder, "input.npz"), filepath.Join(c.Folder, "expected.npz")
			report := invoke(t, append([]string{"verify", c.Model(), given, "--expected", expected, "--long", "0"}, flags...)...).succeeds()
			require.Contains(t, report, "equals "+expected)
		})
	}
}

func TestTFLiteFileIsKnownByItsContentsOrItsName(t *testing.T) {
	c := tflitetest.Converted(t, "internal_state.fixed.float")
	model := textOf(t, c.Model())
	invoke(t, "inspect", scratchFile(t, "download", model)).succeeds()
	invoke(t, "inspect", filepath.Dir(scratchFile(t, "MODEL.TFLITE", model))).succeeds()
	invoke(t, "inspect", scratchFile(t, "page.tflite", "<!DOCTYPE html>")).fails(fault.NotModel, "not a TFLite model")
	cut := scratchFile(t, "cut.tflite", model)
	require.NoError(t, os.Truncate(cut, int64(len(model)/2)))
	invoke(t, "inspect", cut).fails(fault.NotModel, "cut short")
}
