package main

import (
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
)

// plotOf returns the SVG that `pulse run` draws, and what it prints.
func plotOf(t *testing.T, args ...string) (svg, printed string) {
	t.Helper()
	path := scratchPath(t, "plot.svg")
	printed = invoke(t, append([]string{"run", "--plot", path}, args...)...).succeeds()
	return textOf(t, path), printed
}

func TestPlotShowsInputOutputsAndEvents(t *testing.T) {
	model := scratchFile(t, "pair.yaml", `version: 1
inputs:
  sensor: {rate: 10, columns: [level, other]}
stages:
  score: {type: scale, factor: 0.5}
  alarm: {type: segments, labels: [high, never], threshold: 0.5}
outputs: [score, alarm]
`)
	input := scratchFile(t, "in.csv", strings.ReplaceAll(alarmReadings, "9", "0"))
	svg, printed := plotOf(t, model, input)
	require.Equal(t, invoke(t, "run", model, input).succeeds(), printed)
	for words, count := range map[string]int{"input sensor": 1, "level": 1, "output score": 1, "events alarm": 1, "high": 2, "never": 1, "seconds": 1, "0.4": 2} {
		require.Equal(t, count, strings.Count(svg, ">"+words+"<"), words)
	}
	for _, flag := range []string{"--whole", "--pulse=3"} {
		same, _ := plotOf(t, model, input, flag)
		require.Equal(t, svg, same, flag)
	}
	svg, _ = plotOf(t, model, input, "--port", "alarm")
	require.NotContains(t, svg, "output score")
	require.Contains(t, svg, "events alarm")
}

func TestPlotTimesEventsOfAPipelineWithNoRate(t *testing.T) {
	input := scratchFile(t, "in.csv", alarmReadings)
	want, _ := plotOf(t, scratchFile(t, "rate.yaml", alarmPipeline), input)
	got, _ := plotOf(t, scratchFile(t, "none.yaml", strings.Replace(alarmPipeline, "rate: 10, ", "", 1)), input)
	require.Equal(t, want, got)
}

func TestPlotWorksBesideAnOutputFile(t *testing.T) {
	model, input := centredConv().Write(t), scratchArrays(t, arrays{"x": noiseOf(1, 2, 50)})
	svg, printed := plotOf(t, model, input)
	require.Empty(t, printed, "a picture takes the place of rows on the terminal")
	require.Contains(t, svg, "steps of the first input")

	path := scratchPath(t, "plot.png")
	require.Equal(t, runToArrays(t, model, input), runToArrays(t, model, input, "--plot", path))
	_, err := png.Decode(strings.NewReader(textOf(t, path)))
	require.NoError(t, err)
}

func TestAFailedRunLeavesTheOlderPlot(t *testing.T) {
	model, input, path := scratchFile(t, "alarm.yaml", alarmPipeline), scratchFile(t, "in.csv", alarmReadings), scratchFile(t, "plot.svg", "older")
	var timeless onnxtest.Model
	timeless.Output("y", timeless.Op("Relu", nil, timeless.Input("x", 2)))

	invoke(t, "run", model, scratchFile(t, "bad.csv", alarmReadings+"0.4,9,soon\n"), "--plot", path).fails(fault.FileMalformed)
	invoke(t, "run", model, input, "--plot", path, "--port", "scor").fails(fault.UnknownName, "score")
	invoke(t, "run", model, input, "--plot", path, "-o", path, "--to", "csv").fails(fault.BadOption, "would replace")
	invoke(t, "run", timeless.Write(t), scratchArrays(t, arrays{"x": noiseOf(2)}), "--whole", "--plot", path).fails(fault.NeedsAxis)
	invoke(t, "run", model, input, "--plot", "plot.jpg").fails(fault.BadOption, ".svg or .png")
	require.Equal(t, "older", textOf(t, path))
	entries, _ := os.ReadDir(filepath.Dir(path))
	require.Len(t, entries, 1)
}
