package pipeline

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
)

var chainCount = flag.Int("chains", 150, "how many chains of stages to send spikes through")

// A chain is a pipeline that passes spikes on, as a signal of zeros and ones.
type chain struct {
	*rand.Rand
	stages []string
	models files
	// spacing is the samples from one row to the next. A spike may be timed so many samples early or late.
	spacing, early, late float64
	// smeared is set once a spike has become several rows.
	smeared bool
}

func (c *chain) add(format string, args ...any) {
	c.stages = append(c.stages, fmt.Sprintf("s%d: {type: %s}", len(c.stages), fmt.Sprintf(format, args...)))
}

// model adds a model of [1, 1, steps], and further settings.
func (c *chain) model(steps any, body func(m *onnxtest.Model, x string) string, format string, args ...any) {
	m, name := &onnxtest.Model{}, fmt.Sprintf("m%d.onnx", len(c.stages))
	m.Output("y", body(m, m.Input("x", 1, 1, steps)), "A", "B", "C")
	c.models[name] = string(m.Bytes())
	c.add("model, file: %s, axes: {x: 2}%s", name, fmt.Sprintf(format, args...))
}

func (c *chain) sequence(body func(m *onnxtest.Model, x string) string) { c.model("T", body, "") }

// binarise undoes what a filter or a sum has done to the spikes' height.
func (c *chain) binarise(level float32) {
	c.sequence(func(m *onnxtest.Model, x string) string {
		return m.Op("Cast", onnxtest.Attrs{"to": 1}, m.Op("Greater", nil, x, m.Const(pulse.Floats([]float32{level}, 1))))
	})
}

// coarsen notes that each row stands for so many, and is timed by the first of its hop or else by its last.
func (c *chain) coarsen(hop int, byFirst bool) {
	if slack := float64(hop-1) * c.spacing; byFirst {
		c.early += slack
	} else {
		c.late += slack
	}
	c.spacing *= float64(hop)
}

func (c *chain) from(least, most int) int { return least + c.IntN(most-least+1) }
func (c *chain) toss() bool               { return c.IntN(2) == 0 }

func maxPool(m *onnxtest.Model, x string, size, stride, pad int) string {
	return m.Op("MaxPool", onnxtest.Attrs{"kernel_shape": []int{size}, "strides": []int{stride}, "pads": []int{pad, pad}}, x)
}

// pick is a convolution that gives its one tap.
func pick(m *onnxtest.Model, x string, size, tap, before, after int) string {
	weights := make([]float32, size)
	weights[tap] = 1
	return m.Op("Conv", onnxtest.Attrs{"pads": []int{before, after}}, x, m.Const(pulse.Floats(weights, 1, 1, size)))
}

func crop(m *onnxtest.Model, x string, start, end int) string {
	return m.Op("Slice", nil, x, m.Ints(int64(start)), m.Ints(int64(end)), m.Ints(2))
}

func padEnds(m *onnxtest.Model, x string, before, after int) string {
	return m.Op("Pad", nil, x, m.Ints(0, 0, int64(before), 0, 0, int64(after)))
}

func repeatRows(m *onnxtest.Model, x string, times int, resize bool) string {
	if resize {
		return m.Op("Resize", onnxtest.Attrs{"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
			x, "", m.Const(pulse.Floats([]float32{1, 1, float32(times)}, 3)))
	}
	return m.Op("ConvTranspose", onnxtest.Attrs{"strides": []int{times}}, x, m.Const(pulse.Floats(slices.Repeat([]float32{1}, times), 1, 1, times)))
}

func counting(first, count int) (numbers []int64) {
	for i := range count {
		numbers = append(numbers, int64(first+i))
	}
	return numbers
}

// scatterAdd overlap-adds frames of [1, size, T] as PyTorch's scatter_add does.
func scatterAdd(m *onnxtest.Model, frames string, size, hop int) string {
	scalar := func(n int) string { return m.Const(pulse.Ints([]int64{int64(n)})) }
	end := m.Op("Mul", nil, m.Op("Gather", nil, m.Op("Shape", nil, frames), scalar(2)), scalar(hop))
	starts := m.Op("Unsqueeze", nil, m.Op("Range", nil, scalar(0), end, scalar(hop)), m.Ints(1))
	places := m.Op("Add", nil, starts, m.Ints(counting(0, size)...))
	zeros := m.Op("ConstantOfShape", nil, m.Op("Concat", onnxtest.Attrs{"axis": 0}, m.Ints(1, 1), m.Op("Add", nil, end, m.Ints(int64(size-hop)))))
	flat := func(x string) string { return m.Op("Reshape", nil, x, m.Ints(1, 1, -1)) }
	inTurn := m.Op("Transpose", onnxtest.Attrs{"perm": []int{0, 2, 1}}, frames)
	return m.Op("ScatterElements", onnxtest.Attrs{"axis": 2, "reduction": "add"}, zeros, flat(places), flat(inTurn))
}

// wholeWindow gives x, in a way that needs all of the window.
func wholeWindow(m *onnxtest.Model, x string) string {
	return m.Op("Min", nil, x, m.Op("ReduceMax", nil, x, m.Ints(2)))
}

// unpackings cut frames of a size, at a hop, back into rows.
var unpackings = []func(c *chain, size, hop int, padded bool){
	func(c *chain, size, hop int, padded bool) {
		c.add("frames, size: %d, hop: %d, padded: %v", size, hop, padded)
		if c.toss() {
			c.add("fir, taps: [1, 0, 0]")
		}
		c.add("reshape, shape: [1]")
	},
	func(c *chain, size, hop int, padded bool) { // in two cuts
		c.add("frames, size: %d, hop: %d, padded: %v", size, hop, padded)
		c.add("reshape, shape: [2]")
		c.add("reshape, shape: [1]")
	},
	func(c *chain, size, hop int, padded bool) { // scores of three classes, with time last
		c.model(size, func(m *onnxtest.Model, x string) string {
			return m.Op("Conv", onnxtest.Attrs{"pads": []int{0, 0}}, wholeWindow(m, pick(m, x, 1, 0, 0, 0)), m.Const(pulse.Floats([]float32{0, 1, 0}, 3, 1, 1)))
		}, ", window: %d, hop: %d, padded: %v", size, hop, padded)
		if c.toss() {
			c.add("reshape, shape: [1]") // One class follows the other.
			return
		}
		c.add("transpose, order: [1, 0]")
		c.add("reshape, shape: [3]")
		c.add("select, channels: 1")
	},
	func(c *chain, size, hop int, padded bool) {
		c.model(size, wholeWindow, ", mode: step, window: %d, hop: %d, padded: %v", size, hop, padded)
		c.add("reshape, shape: [1]")
	},
	func(c *chain, size, hop int, padded bool) { // at half the rate
		c.model(size, func(m *onnxtest.Model, x string) string { return wholeWindow(m, maxPool(m, x, 2, 2, 0)) }, ", window: %d, hop: %d, padded: %v", size, hop, padded)
		c.add("reshape, shape: [1]")
		c.coarsen(2, true)
	},
	func(c *chain, size, hop int, padded bool) { // only the middle of a longer window
		margin := c.from(1, 3)
		c.model(size+2*margin, func(m *onnxtest.Model, x string) string {
			switch c.IntN(4) {
			case 0:
				return pick(m, wholeWindow(m, x), 2*margin+1, margin, 0, 0)
			case 1:
				return m.Op("Gather", onnxtest.Attrs{"axis": 2}, wholeWindow(m, x), m.Ints(counting(margin, size)...))
			case 2: // in pairs, and back
				pairs := m.Op("Reshape", nil, crop(m, wholeWindow(m, x), margin, -margin), m.Ints(1, -1, 2))
				return m.Op("Reshape", nil, m.Op("Relu", nil, pairs), m.Ints(1, 1, -1))
			}
			return crop(m, wholeWindow(m, x), margin, -margin)
		}, ", window: %d, hop: %d, padded: %v", size+2*margin, hop, padded)
		c.add("reshape, shape: [1]")
	},
}

// classesInTurn is the one unpacking that may go back in time though its frames do not overlap.
const classesInTurn = 2

var links = []func(c *chain){
	func(c *chain) {
		size, kind := 2*c.from(2, 4), c.IntN(len(unpackings))
		if kind != classesInTurn {
			unpackings[kind](c, size, size, c.toss())
		}
	},
	func(c *chain) { // frames of frames
		c.add("frames, size: %d, padded: %v", c.from(2, 4), c.toss())
		c.add("frames, size: %d, padded: %v", c.from(2, 3), c.toss())
		c.add("reshape, shape: [1]")
	},
	func(c *chain) {
		hop := c.from(2, 4)
		c.add("frames, size: %d, hop: %d, padded: %v", hop+c.from(0, 5), hop, c.toss())
		c.add("overlap_add, hop: %d", hop)
		c.binarise(0.5)
	},
	func(c *chain) { // a model that cuts frames, and adds them up again
		hop := c.from(2, 4)
		size := hop + c.from(0, 8)
		identity := make([]float32, size*size)
		for i := range size {
			identity[i*size+i] = 1
		}
		c.sequence(func(m *onnxtest.Model, x string) string {
			frames := m.Op("Conv", onnxtest.Attrs{"strides": []int{hop}}, x, m.Const(pulse.Floats(identity, size, 1, size)))
			return scatterAdd(m, frames, size, hop)
		})
		c.binarise(0.5)
	},
	func(c *chain) {
		framing := fmt.Sprintf("size: 8, hop: %d, %s: true", c.from(2, 4), []string{"centred", "padded", "symmetric"}[c.IntN(3)])
		c.add("stft, %s", framing)
		c.add("istft, %s", framing)
		c.binarise(0.5)
	},
	func(c *chain) {
		c.add("resample, rate: %v", 2*chainRate/c.spacing)
		c.binarise(0.8)
		c.spacing /= 2
		c.early, c.late = c.early+c.spacing, c.late+c.spacing
	},
	func(c *chain) {
		c.add("resample, rate: %v", chainRate/c.spacing/2)
		c.binarise(0.25)
		c.early, c.late = c.early+c.spacing, c.late+c.spacing
		c.spacing *= 2
	},
	func(c *chain) { // one score for a window
		hop, padded := c.from(1, 3), c.toss()
		size := hop + c.from(1, 4)
		c.model(size, func(m *onnxtest.Model, x string) string { return maxPool(m, maxPool(m, x, 2, 1, 0), size-1, 1, 0) },
			", mode: %s, window: %d, hop: %d, padded: %v", []string{"step", "window"}[c.IntN(2)], size, hop, padded)
		c.coarsen(hop, padded)
		c.smeared = true
	},
	func(c *chain) {
		stride := c.from(2, 3)
		c.sequence(func(m *onnxtest.Model, x string) string { return maxPool(m, x, stride, stride, 0) })
		c.coarsen(stride, false)
	},
	func(c *chain) {
		c.sequence(func(m *onnxtest.Model, x string) string { return maxPool(m, x, 3, 2, 1) })
		c.early += c.spacing
		c.spacing *= 2
	},
	func(c *chain) { // an encoder and a decoder
		stride, resize := c.from(2, 4), c.toss()
		c.sequence(func(m *onnxtest.Model, x string) string {
			return repeatRows(m, maxPool(m, x, stride, stride, 0), stride, resize)
		})
		c.early += float64(stride-1) * c.spacing
	},
	func(c *chain) {
		n, kind := c.from(1, 4), c.IntN(4)
		c.sequence(func(m *onnxtest.Model, x string) string {
			switch kind {
			case 0:
				return pick(m, x, 2*n+1, n, n, n)
			case 1:
				return pick(m, padEnds(m, x, n, n), 2*n+1, n, 0, 0)
			case 2:
				return pick(m, x, n+1, n, n, 0)
			}
			return crop(m, pick(m, x, n+1, n, n, n), 0, -n)
		})
	},
	func(c *chain) { // time in blocks, and back
		c.sequence(func(m *onnxtest.Model, x string) string {
			whole := m.Op("Mul", nil, m.Op("Div", nil, m.Op("Gather", nil, m.Op("Shape", nil, x), m.Ints(2)), m.Ints(4)), m.Ints(4))
			blocks := m.Op("Reshape", nil, m.Op("Slice", nil, x, m.Ints(0), whole, m.Ints(2)), m.Ints(1, -1, 4))
			return m.Op("Reshape", nil, m.Op("Relu", nil, blocks), m.Ints(1, 1, -1))
		})
	},
}

// shift pads or cuts the ends of the signal.
func (c *chain) shift() {
	before, after := c.from(0, 5), c.from(1, 5)
	if c.toss() {
		c.sequence(func(m *onnxtest.Model, x string) string { return padEnds(m, x, before, after) })
		return // A window that followed would take this for its own padding.
	}
	c.sequence(func(m *onnxtest.Model, x string) string { return crop(m, x, before, -after) })
	links[c.IntN(len(links))](c)
}

// chainRate stays whole however a chain divides it.
const chainRate = 1728

func newChain(seed int) *chain {
	c := &chain{Rand: rand.New(rand.NewPCG(uint64(seed), 10)), models: files{}, spacing: 1}
	for range c.from(0, 3) {
		links[c.IntN(len(links))](c)
	}
	switch size := 2 * c.from(2, 4); {
	case c.toss():
		unpackings[c.IntN(len(unpackings))](c, size, c.from(2, size), c.toss())
	case c.toss():
		c.shift()
	}
	return c
}

func (c *chain) load(t *testing.T, decision string) *Pipeline {
	f := small(fmt.Sprint("rate: ", chainRate), append(slices.Clone(c.stages), "y: {type: "+decision+", labels: spike}")...)
	c.models["p.yaml"] = f["p.yaml"]
	return c.models.mustLoad(t, Options{})
}

func TestEventsAreTimedWhereTheirSpikesAre(t *testing.T) {
	count := *chainCount
	if testing.Short() {
		count /= 10
	}
	for seed := range count {
		c := newChain(seed)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			apart := int(250 * max(c.spacing, 1))
			signal, spikes := make([]float32, 3*apart), []int{apart + c.IntN(50), 2*apart + c.IntN(50)}
			signal[spikes[0]], signal[spikes[1]] = 1, 1
			story := fmt.Sprintf("spikes at %v, up to %v early and %v late, through\n%s", spikes, c.early, c.late, strings.Join(c.stages, "\n"))
			events := run(t, c.load(t, []string{"triggers", "segments"}[seed%2]), signal, every(1+c.IntN(99))).events["y"]

			var found []int
			for i, e := range events {
				if e.Kind == "end" {
					require.Greater(t, e.Time, events[i-1].Time, story)
					continue
				}
				sample := e.Time * chainRate
				spike := spikes[min(int(math.Round(sample/float64(apart))), 2)/2]
				// A spike that has grown wide may be cut by a frame's edge, and is then seen to start there.
				late := c.late
				if slices.Contains(found, spike) && (c.smeared || c.early > 0) {
					late += 20 * c.spacing
				}
				require.True(t, sample > float64(spike)-c.early-1e-5 && sample < float64(spike)+late+1e-5, "an event at %v; %s", sample, story)
				found = append(found, spike)
			}
			assert.Equal(t, spikes, slices.Compact(found), story)
		})
	}
}

// marks returns each event's kind and time, for ones at the given rows of a signal at 100 Hz.
func marks(t *testing.T, f files, length int, rows ...int) (events []string) {
	signal := make([]float32, length)
	for _, row := range rows {
		signal[row] = 1
	}
	p := f.mustLoad(t, Options{})
	got := run(t, p, signal, every(37))
	assert.Equal(t, got, runRestoring(t, p, p, signal, 11))
	for _, e := range got.events["y"] {
		events = append(events, fmt.Sprintf("%s %.4g", e.Kind, e.Time))
	}
	return events
}

func TestRowsCutFromFramesKeepTheirTimes(t *testing.T) {
	const cut = "; b: {type: reshape, shape: [1]}; y: {labels: on, type: "
	for _, c := range []struct {
		stages string
		ones   []int
		want   string
	}{
		{"a: {type: frames, size: 50}" + cut + "triggers}", []int{10, 90}, "trigger 0.1, trigger 0.9"},
		{"a: {type: frames, size: 50}" + cut + "segments}", []int{49, 50, 99}, "start 0.49, end 0.51, start 0.99, end 1"},
		{"a: {type: frames, size: 10, hop: 30}" + cut + "segments}", []int{9, 35, 45}, "start 0.09, end 0.1, start 0.35, end 0.36"},
		{"a: {type: frames, size: 10, hop: 30}" + cut + "triggers, refractory: 0.2}", []int{9, 31, 35}, "trigger 0.09, trigger 0.31"},
		// Frames that overlap are judged in turn.
		{"a: {type: frames, size: 50, hop: 25}" + cut + "triggers}", []int{30}, "trigger 0.3, trigger 0.3"},
		{"a: {type: frames, size: 50, hop: 25}" + cut + "triggers, refractory: 0.05}", []int{30, 33, 40, 90}, "trigger 0.3, trigger 0.4, trigger 0.9"},
		{"a: {type: frames, size: 50, hop: 25}" + cut + "segments, min_duration: 0.02}", []int{10, 25, 26, 48, 49, 50},
			"start 0.25, end 0.27, start 0.48, end 0.5, start 0.25, end 0.27, start 0.48, end 0.51"},
		{"a: {type: frames, size: 50, hop: 25}" + cut + "classify, threshold: 0.5}", []int{25, 49}, "start 0.25, end 0.26, start 0.49, end 0.5, start 0.25, end 0.26, start 0.49, end 0.5"},
		// Later frames are timed as if nothing had been cut.
		{"a: {type: frames, size: 50}; b: {type: reshape, shape: [1]}; c: {type: model, file: mean.onnx, window: 4}; y: {type: triggers, threshold: 0.2}", []int{13}, "trigger 0.15"},
		{"a: {type: frames, size: 20}; b: {type: reshape, shape: [1]}; c: {type: model, file: mean.onnx, window: 4, padded: true}; y: {type: triggers, threshold: 0.2}", []int{13}, "trigger 0.12"},
	} {
		t.Run(c.stages, func(t *testing.T) {
			assert.Equal(t, c.want, strings.Join(marks(t, small("rate: 100", strings.Split(c.stages, "; ")...), 100, c.ones...), ", "))
		})
	}
}

func TestAPickInALongWindowHasItsOwnTime(t *testing.T) {
	f := small("rate: 100", "a: {type: model, file: centre.onnx, window: 6144}", "b: {type: reshape, shape: [1]}", "y: {type: triggers}")
	assert.Equal(t, []string{"trigger 19.85", "trigger 70"}, marks(t, f, 2*6144, 1985, 7000))
}

// The first version wrote the snapshot within a frame and a segment, after 120 rows with ones at
// 70, from 97 to 101, and at 105. Its state holds a time that is a frame late. Never write it anew.
func TestTheFirstVersionsStreamsResumeWithTheirTimesCorrected(t *testing.T) {
	p, err := Load(t.Context(), "testdata/v1-cut", Options{})
	require.NoError(t, err)
	stored, err := os.ReadFile("testdata/v1-cut/stream.snapshot")
	require.NoError(t, err)
	var events []string
	s := p.Model.Open(func(out pulse.Output) { events = append(events, fmt.Sprint(out.Event.Kind, " ", out.Event.Time)) })
	require.NoError(t, s.Restore(stored))
	require.NoError(t, s.Write(append(values{1}, make(values, 29)...)))
	require.NoError(t, s.Flush())
	assert.Equal(t, []string{"end 1.03", "start 1.04", "end 1.07", "start 1.19", "trigger 1.2", "end 1.22"}, events)
}
