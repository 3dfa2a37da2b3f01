package decision_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
	"github.com/pulsed/pulsed/pulse/feed"
)

var toyHotwords = map[string]float32{"ABA": 0.9, "AB B": 0.6, "B": 0.4}

// A toySearch is a search with random weights. model is nil for CTC.
type toySearch struct {
	*stagetest.Stage
	model *toyTransducer
}

func newToySearch(t *testing.T, r *rand.Rand, kind string, beam decision.Beam) toySearch {
	if kind == "ctc" {
		return toySearch{Stage: stagetest.Of(t, []int{len(searchTokens)}, decision.CTCSearch(eightHertz, searchTokens, 0, beam))}
	}
	m := newToyTransducer(r, kind == "recurrent")
	return toySearch{stagetest.Of(t, []int{frameWidth}, decision.TransducerSearch(eightHertz, searchTokens, m.graphs(), beam)), m}
}

func (s toySearch) frames(r *rand.Rand, count int) []float32 {
	x := make([]float32, count*s.Width())
	for i := range x {
		x[i] = float32(1.5 * r.NormFloat64())
	}
	return x
}

// eachSearch runs a test on every kind of search. Their tokens are soon overdue.
func eachSearch(t *testing.T, test func(t *testing.T, r *rand.Rand, s toySearch)) {
	for name, beam := range map[string]decision.Beam{
		"greedy": {Size: 1}, "beam": {Size: 4, Settle: 1, Pause: 0.5}, "hotwords": {Size: 3, Settle: 1, Pause: 0.5, Hotwords: toyHotwords},
	} {
		for _, kind := range []string{"stateless", "recurrent", "ctc"} {
			if kind == "ctc" && beam.Size == 1 {
				continue // That is CTCTokens.
			}
			t.Run(kind+"/"+name, func(t *testing.T) {
				r := rand.New(rand.NewPCG(3, 4))
				s := newToySearch(t, r, kind, beam)
				require.Greater(t, len(s.Stream(s.frames(r, 40), 40, false).Events), 8, "too few tokens to test with")
				test(t, r, s)
			})
		}
	}
}

func tokensIn(events []pulse.Event) (tokens, steps []int) {
	for _, e := range events {
		tokens, steps = append(tokens, slices.Index(searchTokens, e.Label)), append(steps, int(e.Step))
	}
	return tokens, steps
}

func TestSearchesFindWhatPlainOnesFind(t *testing.T) {
	const nearTie = 1e-4
	for _, kind := range []string{"stateless", "recurrent", "ctc"} {
		r, compared, found := rand.New(rand.NewPCG(1, 2)), 0, 0
		for trial := range 24 {
			beam := decision.Beam{Size: []int{1, 2, 4, 7}[trial%4], Settle: 1000, Pause: 1000}
			if kind == "ctc" {
				beam.Size++
			}
			if beam.Size > 1 && trial%8 >= 4 {
				beam.Hotwords = toyHotwords
			}
			s := newToySearch(t, r, kind, beam)
			x, plain := s.frames(r, 1+r.IntN(15)), plainSearch{beam.Size, beam.Hotwords, math.Inf(1)}
			var want wholeHypothesis
			if s.model == nil {
				want = plain.ctc(stagetest.As[float64](x))
			} else {
				want = plain.transducer(s.model, stagetest.As[float64](x))
				want.tokens, want.steps = want.written(s.model.unknown)
			}
			if plain.margin < nearTie {
				continue
			}
			compared, found = compared+1, found+len(want.tokens)
			whole, err := s.Graph.Eval(map[string]*pulse.Tensor{"x": pulse.Floats(x, len(x)/s.Width(), s.Width())})
			require.NoError(t, err)
			for _, events := range [][]pulse.Event{s.Stream(x, 4, true).Events, feed.Events(whole["y"], searchTokens)} {
				tokens, steps := tokensIn(events)
				require.Equal(t, want.tokens, tokens, "%s, trial %d", kind, trial)
				if beam.Size == 1 {
					require.Equal(t, want.steps, steps, "%s, trial %d", kind, trial)
				}
			}
		}
		require.Greater(t, compared, 18, kind)
		require.Greater(t, found, 50, kind)
	}
}

func TestAGreedyTokenHasItsTimeAndLogProbability(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	m := newToyTransducer(r, true)
	m.unknown = decision.NoToken
	s := toySearch{stagetest.Of(t, []int{frameWidth}, decision.TransducerSearch(eightHertz, searchTokens, m.graphs(), decision.Beam{Size: 1})), m}
	x := s.frames(r, 30)
	events := s.Stream(x, 30, false).Events
	tokens, steps := tokensIn(events)
	require.Less(t, len(slices.Compact(steps)), len(tokens), "some frame has several")
	for i, e := range events {
		require.Equal(t, float64(e.Step)/8, e.Time)
		require.InDelta(t, s.model.logProbabilities(stagetest.As[float64](x[int(e.Step)*frameWidth:]), tokens[:i])[tokens[i]], e.Score, 1e-4)
	}
}

func snapshotOf(t *testing.T, s *pulse.Stream) []byte {
	snapshot, err := s.Snapshot(nil)
	require.NoError(t, err)
	return snapshot
}

func TestASearchIsTheSameInAnyBatchAndPulse(t *testing.T) {
	eachSearch(t, func(t *testing.T, r *rand.Rand, s toySearch) {
		const streams = 135 // More than work at once.
		var listeners []*stagetest.Listener
		inputs, batch := make([][]float32, streams), s.Model.NewBatch()
		for range streams {
			listeners = append(listeners, stagetest.Listen(s.Model))
		}
		for range 6 {
			for i, l := range listeners {
				x := s.frames(r, r.IntN(7))
				inputs[i] = append(inputs[i], x...)
				require.NoError(t, batch.Add(l.Stream, 0, x))
			}
			batch.Run()
		}
		for i, l := range listeners {
			alone := stagetest.Listen(s.Model)
			require.NoError(t, alone.Write(inputs[i]))
			require.Equal(t, snapshotOf(t, alone.Stream), snapshotOf(t, l.Stream))
			require.NoError(t, l.Flush())
			require.Equal(t, s.Stream(inputs[i], 1+i%9, i%16 == 0).Events, l.Events)
		}
		s.AllocatesNothing(s.frames(r, 40))
	})
}

func TestABeamThatNeverAgreesSettlesInTime(t *testing.T) {
	for _, kind := range []string{"stateless", "recurrent", "ctc"} {
		for seconds, longest := range map[float64]int64{1: 8, 1e6: 200} { // Without a limit in time, its room runs out.
			r := rand.New(rand.NewPCG(7, 8))
			s := newToySearch(t, r, kind, decision.Beam{Size: 8, Settle: seconds, Pause: seconds})
			var tokens int
			var latest, wait int64
			stream := s.Model.Open(func(out pulse.Output) {
				require.GreaterOrEqual(t, out.Event.Step, latest, kind)
				tokens, latest, wait = tokens+1, out.Event.Step, max(wait, out.Step-out.Event.Step)
			})
			require.NoError(t, stream.Write(s.frames(r, 3000)))
			require.Greater(t, tokens, 500, kind)
			require.GreaterOrEqual(t, wait, int64(8), kind)
			require.LessOrEqual(t, wait, longest, kind)
		}
	}
}

// spoken returns CTC scores in which each frame's tokens have the given probabilities.
func spoken(tokens []string, frames ...map[string]float64) (x []float32) {
	for _, frame := range frames {
		for _, token := range tokens {
			x = append(x, float32(math.Log(frame[token])))
		}
	}
	return x
}

type chances = map[string]float64

func TestGuessesFollowTheBestHypothesisUntilAPause(t *testing.T) {
	blank := chances{"<blk>": 1}
	x := spoken(searchTokens, chances{"A": 0.4, "B": 0.6}, chances{"A": 0.5, "<blk>": 0.5}, blank, blank, blank, blank)
	s := stagetest.Of(t, []int{len(searchTokens)}, decision.CTCSearch(eightHertz, searchTokens, 0, decision.Beam{Size: 4, Settle: 10, Pause: 0.5}))
	whole, err := s.Graph.Eval(map[string]*pulse.Tensor{"x": pulse.Floats(x, 6, len(searchTokens))})
	require.NoError(t, err)
	var rows []string
	for row := range slices.Chunk(whole["y"].Ints, whole["y"].Shape[1]) {
		text := ""
		for i := 0; !event.IsEmpty(row, i); i++ {
			text += event.Get(row, i).Kind.String() + " " + searchTokens[event.Get(row, i).Label]
		}
		rows = append(rows, text)
	}
	require.Equal(t, []string{"guess B", "guess A", "guess A", "guess A", "token A", "", ""}, rows)
}

func TestACTCTokenIsTimedWhereItIsLikeliest(t *testing.T) {
	s := stagetest.Of(t, []int{len(searchTokens)}, decision.CTCSearch(eightHertz, searchTokens, 0, decision.Beam{Size: 4, Settle: 10, Pause: 10}))
	x := spoken(searchTokens, chances{"A": 0.01, "<blk>": 0.99}, chances{"<blk>": 1}, chances{"A": 1}, chances{"A": 1})
	require.Equal(t, []pulse.Event{eventAt("token", "A", 2, 0)}, s.Run(x).Events)
}

func TestHotwordsAreWholeWordsInAnySpelling(t *testing.T) {
	tokens := []string{"<blk>", "▁AN", "▁EN", "▁A", "▁E", "N", "NA", "A", "'", "S", "▁LE", "E", "你", "泥", "好", "<0xE5>", "<0xA5>", "<0xBD>"}
	sure := func(token string) chances { return chances{token: 1} }
	doubt := func(likelier, other string) chances { return chances{likelier: 0.7, other: 0.3} }
	for want, frames := range map[string][]chances{
		"▁AN NA":                 {doubt("▁EN", "▁AN"), sure("NA")},
		"▁A N N A ▁LE":           {doubt("▁E", "▁A"), sure("N"), sure("<blk>"), sure("N"), sure("A"), sure("▁LE")},
		"▁AN NA ' S":             {doubt("▁EN", "▁AN"), sure("NA"), sure("'"), sure("S")},
		"▁AN NA 泥":               {doubt("▁EN", "▁AN"), sure("NA"), sure("泥")},
		"▁EN NA S":               {doubt("▁EN", "▁AN"), sure("NA"), sure("S")},
		"▁EN N":                  {doubt("▁EN", "▁AN"), sure("N")},
		"▁LE E N NA":             {sure("▁LE"), doubt("E", "A"), sure("N"), sure("NA")},
		"好 你 好 A":                {sure("好"), doubt("泥", "你"), sure("好"), sure("A")},
		"你 <0xE5> <0xA5> <0xBD>": {doubt("泥", "你"), sure("<0xE5>"), sure("<0xA5>"), sure("<0xBD>")},
	} {
		beam := decision.Beam{Size: 4, Settle: 10, Pause: 10, Hotwords: map[string]float32{"Anna": 1, "你好": 1}}
		var got []string
		for _, e := range stagetest.Of(t, []int{len(tokens)}, decision.CTCSearch(eightHertz, tokens, 0, beam)).Run(spoken(tokens, frames...)).Events {
			got = append(got, e.Label)
		}
		require.Equal(t, want, strings.Join(got, " "))
	}
}

func TestEachStreamMayHaveItsOwnHotwords(t *testing.T) {
	beam := decision.Beam{Size: 4, Settle: 10, Pause: 10, Hotwords: map[string]float32{"ABABABAB": 0.01}}
	s := stagetest.Built(t, []int{len(searchTokens)}, func(x *pulse.Wire) *pulse.Wire {
		x.Graph().Label("words")
		return x.Then(decision.CTCSearch(eightHertz, searchTokens, 0, beam))
	})
	tuning, err := s.Model.Tune(pulse.Settings{"words.hotwords": `{"b": 3}`})
	require.NoError(t, err)
	for want, tuning := range map[string]*pulse.Tuning{"▁A": nil, "▁B": tuning} {
		l := stagetest.Listen(s.Model)
		require.NoError(t, l.Write(spoken(searchTokens, chances{"▁AB": 1}, chances{"AB": 1})))
		require.NoError(t, l.Tune(tuning), "in the middle of a hotword")
		require.NoError(t, l.Write(spoken(searchTokens, chances{"▁A": 0.7, "▁B": 0.3})))
		require.NoError(t, l.Flush())
		require.Equal(t, want, l.Events[2].Label)
	}
	_, err = s.Model.Tune(pulse.Settings{"words.hotwords": `{"b": -1}`})
	require.ErrorContains(t, err, `the hotword "b" needs a weight above 0`)
}

func TestASearchThatBreaksOffSettlesWhatItHasHeard(t *testing.T) {
	eachSearch(t, func(t *testing.T, r *rand.Rand, s toySearch) {
		x, l := s.frames(r, 21), stagetest.Listen(s.Model)
		require.NoError(t, l.Write(x))
		pulse.Halt(l.Stream)
		require.Equal(t, s.Stream(x, 21, false).Events, l.Events)
	})
}

func TestASearchTakesAFrameOfNaNForABlankAndSaysSo(t *testing.T) {
	eachSearch(t, func(t *testing.T, r *rand.Rand, s toySearch) {
		x, l := s.frames(r, 40), stagetest.Listen(s.Model)
		for step := range 20 {
			x[step*s.Width()] = float32(math.NaN())
		}
		require.NoError(t, l.Write(x))
		require.NoError(t, l.Flush())
		require.True(t, l.Unsound())
		require.GreaterOrEqual(t, l.Events[0].Step, int64(20))
	})
}

// lengthInSnapshot is where a snapshot says how long the input has been. Its entries start 9 bytes on.
const lengthInSnapshot = 40

func resealed(snapshot []byte) []byte {
	body := snapshot[:len(snapshot)-4]
	return binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

func TestASearchCountsPast32Bits(t *testing.T) {
	eachSearch(t, func(t *testing.T, r *rand.Rand, s toySearch) {
		const start = 1<<32 - 20
		x, l := s.frames(r, 60), stagetest.Listen(s.Model)
		snapshot := snapshotOf(t, l.Stream)
		binary.LittleEndian.PutUint64(snapshot[lengthInSnapshot:], start)
		require.NoError(t, l.Restore(resealed(snapshot)))
		require.NoError(t, l.Write(x))
		require.NoError(t, l.Flush())
		want := s.Stream(x, 60, false).Events
		require.Len(t, l.Events, len(want))
		for i, e := range l.Events {
			require.InDelta(t, want[i].Time+start/8.0, e.Time, 1e-6)
			want[i].Step, want[i].Time = want[i].Step+start, e.Time
		}
		require.Equal(t, want, l.Events)
	})
}

func TestASearchWithDamagedStateFailsAlone(t *testing.T) {
	eachSearch(t, func(t *testing.T, r *rand.Rand, s toySearch) {
		x, young, batch, failures := s.frames(r, 12), stagetest.Listen(s.Model), s.Model.NewBatch(), 0
		want := s.Stream(x, 12, false).Events
		require.NoError(t, young.Write(x))
		for range 150 {
			snapshot, damaged, sound := snapshotOf(t, young.Stream), stagetest.Listen(s.Model), stagetest.Listen(s.Model)
			for range 1 + len(snapshot)/300 {
				copy(snapshot[lengthInSnapshot+9+r.IntN(len(snapshot)-lengthInSnapshot-9):], slices.Repeat([]byte{[]byte{0xFF, 0x7F, 1}[r.IntN(3)]}, 1+r.IntN(8)))
			}
			if damaged.Restore(resealed(snapshot)) != nil {
				continue
			}
			require.NoError(t, batch.Add(damaged.Stream, 0, x))
			require.NoError(t, batch.Add(sound.Stream, 0, x))
			batch.Run()
			if err := damaged.Flush(); err != nil {
				require.ErrorContains(t, err, "the state of its search is damaged")
				failures++
			}
			require.NoError(t, sound.Flush())
			require.Equal(t, want, sound.Events)
		}
		require.Positive(t, failures)
	})
}

func TestATransducerWhosePartsDoNotFitIsRefused(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	for reason, change := range map[string]func(m *toyTransducer, parts *decision.Transducer){
		"a joiner takes a frame and a prediction": func(_ *toyTransducer, parts *decision.Transducer) { parts.Joiner = parts.Decoder },
		"a decoder takes tokens":                  func(_ *toyTransducer, parts *decision.Transducer) { parts.Decoder = parts.Joiner },
		"the blank must be a token from 0 to 8":   func(_ *toyTransducer, parts *decision.Transducer) { parts.Blank = 9 },
		"1 to 16 tokens at a frame":               func(_ *toyTransducer, parts *decision.Transducer) { parts.PerFrame = 17 },
		"the decoder fails on token 8": func(m *toyTransducer, parts *decision.Transducer) {
			m.embedding = randomMatrix(r, 8, hidden)
			*parts = m.graphs()
		},
		"the joiner takes frames of 5 floats, and is given 4": nil,
	} {
		m, width := newToyTransducer(r, false), frameWidth
		parts := m.graphs()
		if change == nil {
			width--
		} else {
			change(m, &parts)
		}
		search := decision.TransducerSearch(eightHertz, searchTokens, parts, decision.Beam{Size: 1})
		require.ErrorContains(t, stagetest.Graph([]int{width}, stagetest.Chain(search)).Err(), reason)
	}
}

func TestOnlyWhatNeedsBothInputsOfAJoinerRunsForEachHypothesis(t *testing.T) {
	s := newToySearch(t, rand.New(rand.NewPCG(1, 1)), "stateless", decision.Beam{Size: 4})
	for _, n := range s.Graph.Nodes() {
		if search, loops := n.Op.(interface{ Subgraphs() ([]*pulse.Graph, int) }); loops {
			networks, _ := search.Subgraphs()
			require.Equal(t, 1, strings.Count(networks[1].String(), "= "+tensor.MatMul().Name()), networks[1].String())
			return
		}
	}
	t.Fatal("no search")
}

func TestASearchsWeightsArePartOfItsHash(t *testing.T) {
	hash := func(seed uint64) [32]byte {
		return newToySearch(t, rand.New(rand.NewPCG(seed, 1)), "stateless", decision.Beam{Size: 1}).Model.Hash()
	}
	require.Equal(t, hash(1), hash(1))
	require.NotEqual(t, hash(1), hash(2))
}
