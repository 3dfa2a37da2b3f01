package ops_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
)

// A stageUnderTest is a compiled graph with one time-major input and one output.
type stageUnderTest struct {
	t     testing.TB
	graph *pulse.Graph
	model *pulse.Model
	row   []int
	r     *rand.Rand
}

type stageResult struct {
	rows   []float32
	events []pulse.Event
}

func stageChain(chain ...pulse.Op) func(*pulse.Wire) *pulse.Wire {
	return func(x *pulse.Wire) *pulse.Wire {
		for _, op := range chain {
			x = x.Then(op)
		}
		return x
	}
}

func stageGraph(row []int, build func(*pulse.Wire) *pulse.Wire) *pulse.Graph {
	g := pulse.NewGraph()
	g.Output("y", build(g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(append([]int{pulse.Time}, row...)...)})))
	return g
}

func stageOf(t testing.TB, row []int, chain ...pulse.Op) *stageUnderTest {
	t.Helper()
	return stageBuilt(t, row, stageChain(chain...))
}

func stageBuilt(t testing.TB, row []int, build func(*pulse.Wire) *pulse.Wire) *stageUnderTest {
	t.Helper()
	g := stageGraph(row, build)
	require.NoError(t, g.Err())
	model, err := ops.Compile(g)
	require.NoError(t, err)
	return &stageUnderTest{t, g, model, row, rand.New(rand.NewPCG(1, 2))}
}

func (s *stageUnderTest) width() int { return s.model.Inputs()[0].Width() }

func (s *stageUnderTest) noise(steps int) []float32 {
	return streamtest.Random(s.r, 1, steps*s.width()).Floats
}

// stream writes x in pieces of up to most steps, and with hopping moves to a new stream after each.
func (s *stageUnderTest) stream(x []float32, most int, hopping bool) (got stageResult) {
	s.t.Helper()
	receive := func(out pulse.Output) {
		got.rows = append(got.rows, out.Floats...)
		if out.Event.Kind != "" {
			got.events = append(got.events, out.Event)
		}
	}
	stream := s.model.Open(receive)
	for len(x) > 0 {
		n := min(len(x), (1+s.r.IntN(most))*s.width())
		require.NoError(s.t, stream.Write(x[:n]))
		x = x[n:]
		if hopping {
			snapshot, err := stream.Snapshot(nil)
			require.NoError(s.t, err)
			stream = s.model.Open(receive)
			require.NoError(s.t, stream.Restore(snapshot))
		}
	}
	require.NoError(s.t, stream.Flush())
	return got
}

// run returns the output for x, having checked that neither cuts nor snapshots change it, and that
// whole evaluation agrees.
func (s *stageUnderTest) run(x []float32) stageResult {
	s.t.Helper()
	steps := len(x) / s.width()
	got := s.stream(x, 1, false)
	for _, other := range []stageResult{s.stream(x, 1+steps/4, true), s.stream(x, 1+4*steps, false)} {
		require.NoError(s.t, streamtest.Identical(stageFlat(got.rows), stageFlat(other.rows)), "%d steps", steps)
		require.Equal(s.t, got.events, other.events)
	}
	whole, err := s.graph.Eval(streamtest.Tensors{"x": pulse.Floats(x, append([]int{steps}, s.row...)...)})
	require.NoError(s.t, err)
	require.NoError(s.t, streamtest.Close(stageFlat(whole["y"].Floats), stageFlat(got.rows)), "%d steps", steps)
	var events []pulse.Event
	for i := range len(whole["y"].Ints) / event.Width {
		if e := event.Get(whole["y"].Ints, i); e.Kind != 0 {
			label := s.graph.Outputs()[0].Wire.Labels[e.Label]
			events = append(events, pulse.Event{Kind: e.Kind.String(), Label: label, Step: e.Step, Time: e.Time, Score: e.Score})
		}
	}
	require.Equal(s.t, events, got.events)
	return got
}

// matches compares the stage with an oracle on no input and on noise of lengths from least on.
func (s *stageUnderTest) matches(least int, oracle func(x []float64) []float64) {
	s.t.Helper()
	require.Empty(s.t, s.run(nil).rows)
	for _, more := range []int{0, 1, 2, s.r.IntN(20), s.r.IntN(100), 100 + s.r.IntN(300)} {
		x := s.noise(least + more)
		stageClose(s.t, oracle(stageAs[float64](x)), s.run(x).rows)
	}
	s.allocatesNothing(s.noise(least + 50))
}

func (s *stageUnderTest) allocatesNothing(x []float32) {
	s.t.Helper()
	stream := s.model.Open(func(pulse.Output) {})
	require.Zero(s.t, testing.AllocsPerRun(5, func() { _ = stream.Write(x) }))
	require.NoError(s.t, stream.Err())
}

func stageFlat(x []float32) streamtest.Tensors {
	return streamtest.Tensors{"y": pulse.Floats(x, len(x))}
}

func stageClose(t testing.TB, want []float64, got []float32) {
	t.Helper()
	require.NoError(t, streamtest.Close(stageFlat(stageAs[float32](want)), stageFlat(got)))
}

func stageAs[To, From float32 | float64](x []From) []To {
	y := make([]To, len(x))
	for i, value := range x {
		y[i] = To(value)
	}
	return y
}

// stagePerChannel applies an oracle for one channel to interleaved ones.
func stagePerChannel(channels int, oracle func([]float64) []float64) func([]float64) []float64 {
	return func(x []float64) (y []float64) {
		for c := range channels {
			var line []float64
			for i := c; i < len(x); i += channels {
				line = append(line, x[i])
			}
			line = oracle(line)
			if y == nil {
				y = make([]float64, len(line)*channels)
			}
			for i, value := range line {
				y[i*channels+c] = value
			}
		}
		return y
	}
}

// stagePerStep applies an oracle for one step to all of them.
func stagePerStep(width int, oracle func([]float64) []float64) func([]float64) []float64 {
	return func(x []float64) (y []float64) {
		for row := range slices.Chunk(x, width) {
			y = append(y, oracle(row)...)
		}
		return y
	}
}

func TestStagesNameTheirBadParameters(t *testing.T) {
	base, two, frames := decision.TimeBase{Rate: 100}, []string{"a", "b"}, tensor.Framing{Size: 2, Hop: 1}
	tokens := decision.CTCTokens(base, two, 0)
	for cause, chain := range map[string][]pulse.Op{
		"at least 1, and are 0 and 8000": {dsp.Resample(0, 8000)},
		"lowest terms":                   {dsp.Resample(192001, 16000)},
		"a factor of 256":                {dsp.Resample(48000, 1)},
		"has 3 weights":                  {dsp.Mix([][]float64{{1, 2, 3}})},
		"at least one tap":               {dsp.FIR(nil)},
		"must be finite":                 {dsp.PreEmphasis(1e300)},
		"section 1 is unstable":          {dsp.Biquads(dsp.Biquad{B0: 1, A1: -2, A2: 1})},
		`no taper "han"`:                 {dsp.Tapered(dsp.Taper{Name: "han"})},
		"centred or padded":              {dsp.STFT(dsp.Spectral{Framing: tensor.Framing{Size: 4, Hop: 2, Padded: true}, Centred: true})},
		"transform's length":             {dsp.STFT(dsp.Spectral{Framing: frames, FFT: 1})},
		"leave gaps":                     {dsp.STFT(dsp.Spectral{Framing: frames}), dsp.InverseSTFT(dsp.Spectral{Framing: tensor.Framing{Size: 2, Hop: 3}})},
		"from 1 to 2, and is 3":          {dsp.OverlapAdd(3)},
		"go from 0 to 9000":              {dsp.Mix([][]float64{{1, 0}, {0, 1}, {1, 1}}), dsp.Mel(dsp.MelBank{Bands: 4, Rate: 16000, High: 9000})},
		"and not 3":                      {dsp.MFCC(3)},
		"alpha must be":                  {dsp.RunningNormalize(dsp.RunningNorm{Alpha: 2})},
		"is above the one":               {decision.Segments(base, two, decision.SegmentRule{On: 0.3, Off: 0.5})},
		"padding must be":                {decision.Segments(base, two, decision.SegmentRule{Padding: -1})},
		"each of the 2 scores":           {decision.Triggers(base, two[:1], decision.TriggerRule{})},
		"sample rate above 0":            {decision.Classify(decision.TimeBase{}, two, decision.ClassRule{})},
		"the blank must be":              {decision.CTCTokens(base, two, 2)},
		"has token 2":                    {tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{2}}})},
		`"a" has no tokens`:              {tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{}}})},
	} {
		err := stageGraph([]int{2}, stageChain(chain...)).Err()
		require.ErrorIs(t, err, pulse.Code("config.invalid"), cause)
		require.ErrorContains(t, err, cause)
	}
	require.ErrorIs(t, stageGraph([]int{2}, stageChain(decision.MergeEvents())).Err(), pulse.Code("typing.type"))
	require.ErrorIs(t, stageGraph([]int{3}, stageChain(dsp.Power())).Err(), pulse.Code("typing.shape"))
}

func TestStageParametersChangeTheHash(t *testing.T) {
	base, two := decision.TimeBase{Rate: 100}, []string{"a", "b"}
	tokens := decision.CTCTokens(base, two, 0)
	seen := map[[32]byte]bool{}
	for i, chain := range [][]pulse.Op{
		{dsp.Biquads(dsp.Biquad{B0: 1})}, {dsp.Biquads(dsp.Biquad{B0: 1, A2: 1e-9})},
		{dsp.RunningNormalize(dsp.RunningNorm{})}, {dsp.RunningNormalize(dsp.RunningNorm{Alpha: 0.1})},
		{decision.Segments(base, two, decision.SegmentRule{})}, {decision.Segments(decision.TimeBase{Rate: 200}, two, decision.SegmentRule{})},
		{decision.Triggers(base, two, decision.TriggerRule{})}, {decision.Classify(base, two, decision.ClassRule{})},
		{tokens}, {decision.CTCTokens(base, two, 1)},
		{tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{1}}})},
		{tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{1, 1}}})},
		{tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{1}}, Span: 3})},
	} {
		hash := stageOf(t, []int{2}, chain...).model.Hash()
		require.False(t, seen[hash], "case %d", i)
		require.Equal(t, hash, stageOf(t, []int{2}, chain...).model.Hash())
		seen[hash] = true
	}
}
