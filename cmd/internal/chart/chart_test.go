package chart

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// wordsOf returns the texts of a figure's SVG, which must be well formed and have only finite numbers.
func wordsOf(t *testing.T, figure Figure) (words []string) {
	t.Helper()
	data, err := render(figure, ".svg")
	require.NoError(t, err)
	require.NotRegexp(t, `[ML,"(]\s*[-+]?(NaN|Inf)`, string(data))
	for decoder := xml.NewDecoder(bytes.NewReader(data)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return words
		}
		require.NoError(t, err)
		if text, ok := token.(xml.CharData); ok && len(bytes.TrimSpace(text)) > 0 {
			words = append(words, string(text))
		}
	}
}

func pixelsOf(t *testing.T, figure Figure) image.Image {
	t.Helper()
	data, err := render(figure, ".png")
	require.NoError(t, err)
	picture, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	return picture
}

// boundsOf returns the rectangle around the pixels of a colour, in some rows and clear of the axis labels.
func boundsOf(picture image.Image, shade color.Color, top, bottom int) (bounds image.Rectangle) {
	for y := top; y < bottom; y++ {
		for x := 300; x < picture.Bounds().Dx(); x++ {
			if color.NRGBAModel.Convert(picture.At(x, y)) == shade {
				bounds = bounds.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return bounds
}

func signalOf(name string, width int, interval float64) offline.Signal {
	return offline.Signal{Port: pulse.Port{Name: name, Type: pulse.Float32, Row: []int{width}, Rows: 1, Per: 1}, Interval: interval}
}

func eventsOf(name string, labels ...string) offline.Signal {
	return offline.Signal{Port: pulse.Port{Name: name, Type: pulse.Events, Rows: 1, Per: 1}, EventScale: 1, Labels: labels}
}

func eventAt(port int, kind, label string, time float64) pulse.Output {
	return pulse.Output{Port: port, Event: pulse.Event{Kind: kind, Label: label, Time: time}}
}

func begin(t *testing.T, input offline.Signal, outputs ...offline.Signal) *Timeline {
	timeline := &Timeline{Warn: func(message string) { t.Error(message) }}
	timeline.Begin(offline.Run{Seconds: true, Inputs: []offline.Signal{input}, Outputs: outputs})
	return timeline
}

func TestEnvelopeHoldsTheExtremesOfEachCell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.SampledFrom([]int{1, 3, maxBands + 5}).Draw(t, "width")
		length, piece := rapid.IntRange(0, 5*maxColumns/min(width, 2)).Draw(t, "length"), rapid.IntRange(1, 999).Draw(t, "piece")
		values := make([]float32, length*width)
		for i := range values {
			values[i] = float32(i * 7919 % 1009)
		}
		e := newEnvelope(width)
		for rows := range slices.Chunk(values, piece*width) {
			e.add(pulse.Output{Floats: rows})
		}
		want := slices.Repeat([]extent{nothing}, (length+int(e.perColumn)-1)/int(e.perColumn)*e.bands)
		for i, x := range values {
			cell := i/width/int(e.perColumn)*e.bands + i%width*e.bands/width
			want[cell] = want[cell].join(extent{x, x})
		}
		require.True(t, slices.Equal(want, e.cells))
		require.LessOrEqual(t, e.columns(), maxColumns)
		require.GreaterOrEqual(t, e.columns(), min(length, maxColumns/2))
	})
}

func TestMemoryDoesNotGrowWithTheRun(t *testing.T) {
	timeline := begin(t, signalOf("x", 2, 1), eventsOf("tokens"))
	rows := pulse.Output{Floats: make([]float32, 2*maxColumns)}
	timeline.Input(rows)
	require.Zero(t, testing.AllocsPerRun(200, func() { timeline.Input(rows) }))

	for i := range 100_000 {
		timeline.Output(eventAt(0, "token", fmt.Sprint(i%50), float64(i)))
	}
	timeline.Output(eventAt(0, "token", "0", 300_000))
	lanes := timeline.outputs[0].(*events).lanes
	require.Len(t, lanes, maxLanes)
	for _, l := range lanes {
		require.Less(t, len(l.spans), 2*maxColumns)
	}
	require.Equal(t, span{300_000, 300_000}, lanes[0].spans[len(lanes[0].spans)-1], "a lone event stays apart")
	require.Contains(t, wordsOf(t, timeline), "(other labels)")
}

func TestPanelsShareOneTimeAxis(t *testing.T) {
	// Each port marks the time from 60 s to 80 s in its own way, and at its own rate.
	wide := signalOf("wide", 20, 0.5)
	wide.Start = 10
	timeline := begin(t, signalOf("x", 1, 0.001), wide, eventsOf("found", "unused", "a label that is long"))
	input, cells := make([]float32, 100_000), make([]float32, 180*20)
	for i := 60_000; i < 80_000; i++ {
		input[i] = float32(i % 2)
	}
	for row := 100; row < 140; row++ {
		cells[row*20+19] = 1
	}
	input[30_000] = -1
	timeline.Input(pulse.Output{Floats: input})
	timeline.Output(pulse.Output{Floats: cells})
	timeline.Output(eventAt(1, "start", "a label that is long", 60))
	timeline.Output(eventAt(1, "end", "a label that is long", 80))

	picture, shades := pixelsOf(t, timeline), heatShades()
	bar := boundsOf(picture, colorOf(1), 0, picture.Bounds().Dy())
	burst, hot := boundsOf(picture, curves{input: true}.color(0), 70, 100), boundsOf(picture, shades[len(shades)-1], 285, 480)
	require.Greater(t, bar.Dx(), 200)
	for _, other := range []image.Rectangle{burst, hot} {
		require.InDelta(t, bar.Min.X, other.Min.X, 2)
		require.InDelta(t, bar.Max.X, other.Max.X, 2)
	}
	require.Less(t, hot.Max.Y, 300, "the last element is at the top")
	spike := uint8(0xff)
	for x := -5; x <= 5; x++ {
		spike = min(spike, color.GrayModel.Convert(picture.At(bar.Min.X-bar.Dx()*3/2+x, 200)).(color.Gray).Y)
	}
	require.Less(t, spike, uint8(0xd0), "one sample in 100,000 still shows")
}

func TestAnOutlierDoesNotFlattenAHeatMap(t *testing.T) {
	h, values := heatMap{rows{envelope: newEnvelope(10)}}, make([]float32, 1000)
	for i := range values {
		values[i] = float32(i % 7)
	}
	values[500] = 1e6
	h.add(pulse.Output{Floats: values})
	low, high := h.scale()
	require.Equal(t, []float64{0, 6}, []float64{low, high})
}

func TestOddSignalsAreDrawn(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for name, values := range map[string][]float32{
		"empty": nil, "one step": {3}, "zeros": {0, 0}, "constant": {-5, -5}, "all NaN": {nan, nan}, "some infinite": {1, inf, 2, 3},
		"huge": {-math.MaxFloat32, math.MaxFloat32}, "tiny": {0, math.SmallestNonzeroFloat32}, "close": {1e6, 1e6 + 0.0625},
	} {
		t.Run(name, func(t *testing.T) {
			timeline := begin(t, signalOf("x", 1, 0.1), signalOf("wide", 9, 0.1), eventsOf("found"))
			timeline.Input(pulse.Output{Floats: values})
			timeline.Output(pulse.Output{Floats: slices.Repeat(values, 9)})
			words := wordsOf(t, timeline)
			require.Subset(t, words, []string{"input x", "output wide", "events found", "none", "seconds"})
			require.Equal(t, values == nil, slices.Contains(words, "no steps"))
			require.Equal(t, name == "some infinite", slices.Contains(words, "not drawn: 1 NaN or infinite"))
		})
	}
}

func TestNamesStayText(t *testing.T) {
	scores := signalOf("</text><script>", 2, 1)
	scores.Labels = []string{"a&b", "$x^2$\x00\n\xff"}
	timeline := begin(t, scores, eventsOf("found"))
	timeline.Output(eventAt(0, "trigger", "<b>", 1))
	require.Subset(t, wordsOf(t, timeline), []string{"input </text><script>", "a&b", "$x^2$??\ufffd", "<b>"})
}

func TestPortsThatAreLeftOutAreNamed(t *testing.T) {
	outputs := slices.Repeat([]offline.Signal{signalOf("y", 1, 1)}, maxPanels+2)
	outputs[0].Name, outputs[0].Rows, outputs[1].Unwanted, outputs[maxPanels+1].Name = "total", 0, true, "last"
	var warnings []string
	timeline := &Timeline{Warn: func(message string) { warnings = append(warnings, message) }}
	timeline.Begin(offline.Run{Inputs: []offline.Signal{signalOf("x", 1, 1)}, Outputs: outputs})
	timeline.Output(pulse.Output{Ints: []int64{1}})
	require.Len(t, timeline.panels, maxPanels)
	require.Regexp(t, `^\[.*"total", which is no signal in time .*no room for output "last"[^"]*$`, fmt.Sprint(warnings))
	require.Contains(t, wordsOf(t, timeline), "steps of the first input")
}

func TestLatenciesAreDrawnByPercentileAndStreams(t *testing.T) {
	figure := &Latencies{Title: "model", Percentiles: []string{"p50", "p99", "max"}}
	for _, streams := range []int{64, 1, 2, 4, 8, 16, 32, 48, 56, 60} {
		n := float64(streams)
		figure.Trials = append(figure.Trials, Trial{Streams: streams, Nanoseconds: []float64{1e3 * n, 2e3 * n, 3e3 * n}, Lossy: streams == 64})
	}
	graphs := figure.graphs()
	require.Len(t, graphs, 2)
	require.Len(t, graphs[0].traces, len(colors))
	require.Equal(t, []point{{0, 64e3, true}, {1, 128e3, true}, {2, 192e3, true}}, graphs[0].traces[len(colors)-1].points)
	require.Equal(t, "p99", graphs[1].traces[0].name)
	require.Equal(t, []point{{0, 2e3, false}, {1, 4e3, false}, {2, 8e3, false}}, graphs[1].traces[0].points[:3])
	require.Subset(t, wordsOf(t, figure), []string{"1 stream", "64 streams", "1 µs", "200 µs", "× lost input, or stopped early"})

	figure.Trials = []Trial{{Series: "avx2", Streams: 1, Nanoseconds: []float64{0, 0, 0}, PerStream: 5}}
	require.Subset(t, wordsOf(t, figure), []string{"avx2, 1 stream", "avx2, p50", "Mean time for one stream's pulse"})
}

func TestTicksAreRound(t *testing.T) {
	var labels []string
	for _, tick := range slices.Concat(evenTicks(-0.25, 0.35, 6), durationTicks(600, 2000), durationTicks(20, 3e4)) {
		labels = append(labels, tick.Label)
	}
	require.Equal(t, "[-0.2 -0.1 0 0.1 0.2 0.3 500 ns 1 µs 2 µs 5 µs 10 ns 100 ns 1 µs 10 µs 100 µs]", fmt.Sprint(labels))
}

func TestAFileIsReplacedOnlyBySave(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "picture.PNG")
	require.NoError(t, os.WriteFile(path, []byte("older"), 0o600))
	contents := func() string {
		entries, _ := os.ReadDir(folder)
		require.Len(t, entries, 1)
		data, _ := os.ReadFile(path)
		return string(data)
	}
	file, err := Create(path)
	require.NoError(t, err)
	file.Abort()
	require.Equal(t, "older", contents())

	file, err = Create(path)
	require.NoError(t, err)
	require.NoError(t, file.Save(begin(t, signalOf("x", 1, 1))))
	require.Equal(t, "\x89PNG", contents()[:4])

	for name, code := range map[string]fault.Code{"a.pdf": fault.BadOption, "missing/a.svg": fault.CannotSave, "picture.PNG": fault.BadOption} {
		_, err := Create(filepath.Join(folder, name), path)
		require.Equal(t, code, fault.CodeOf(err, ""), name)
	}
}
