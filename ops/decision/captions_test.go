package decision_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
)

// tenHertz steps make a silence 12 steps long, and a pause 6.
const tenHertz = 10

var (
	usualCaptions = decision.CaptionRule{Silence: 1.2, MaxDuration: 20}
	usualPauses   = decision.PauseRule{Pause: 0.6, Silence: 1.2}
)

// A script stands in for a search. Steps are parted by spaces, and the events of one by commas. "." is an
// empty step, and ".5" five. "A@3" is a token of step 3, and "?A@3" a guess.
type script struct {
	labels []string
	rows   []float32
}

const scriptSlots = 6

func scriptOf(text string) *script {
	s, step := &script{labels: []string{"<blk>"}}, 0
	for _, field := range strings.Fields(text) {
		row, empty := make([]float32, 3*scriptSlots), 1
		if _, err := fmt.Sscanf(field, ".%d", &empty); err == nil || field == "." {
			s.rows, step = append(s.rows, slices.Repeat(row, empty)...), step+empty
			continue
		}
		for i, token := range strings.Split(field, ",") {
			kind, at := event.Token, step
			if rest, guess := strings.CutPrefix(token, "?"); guess {
				kind, token = event.Guess, rest
			}
			token, own, _ := strings.Cut(token, "@")
			_, _ = fmt.Sscan(own, &at)
			if !slices.Contains(s.labels, token) {
				s.labels = append(s.labels, token)
			}
			copy(row[3*i:], []float32{float32(kind), float32(slices.Index(s.labels, token)), float32(at)})
		}
		s.rows, step = append(s.rows, row...), step+1
	}
	return s
}

func (s *script) stage(t *testing.T, op pulse.Op) *stagetest.Stage {
	search := &opkit.Stepwise{
		OpName: "Script", Row: pulse.Fact{Type: pulse.Events, Shape: pulse.Sizes(scriptSlots * event.Width), Labels: s.labels},
		Compute: func(c *pulse.Call) {
			for i := range scriptSlots {
				v := c.In[0].Floats[3*i:]
				event.Slot{Kind: event.Kind(v[0]), Label: int64(v[1]), Step: int64(v[2]), Time: float64(v[2]) / tenHertz, Score: -1}.Put(c.Out[0].Ints, i)
			}
		},
	}
	return stagetest.Of(t, []int{3 * scriptSlots}, search, op)
}

// timeline lists events as "row:kind label", with the row at which each comes, or "end".
func (s *script) timeline(t *testing.T, op pulse.Op) (lines []string) {
	stage, now := s.stage(t, op), ""
	stage.Run(s.rows)
	stream := stage.Model.Open(func(out pulse.Output) { lines = append(lines, now+":"+out.Event.Kind+" "+out.Event.Label) })
	for i := range len(s.rows) / stage.Width() {
		now = fmt.Sprint(i)
		require.NoError(t, stream.Write(s.rows[i*stage.Width():][:stage.Width()]))
	}
	now = "end"
	require.NoError(t, stream.Flush())
	return lines
}

func finalsOf(events []pulse.Event) []pulse.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e pulse.Event) bool { return e.Kind != "final" })
}

func TestCaptionsAreWholeCharactersAndTimedWords(t *testing.T) {
	for tokens, want := range map[string]string{
		"▁HE LL O . ▁WORLD":                    "HELLO WORLD [{HELLO 0 0.3} {WORLD 0.4 0.5}]",
		"▁ A ▁ ▁ B,▁C ▁":                       "A B C [{A 0 0.2} {B 0.3 0.4} {C 0.4 0.5}]",
		"▁ .8 A":                               "A [{A 0.9 1}]",
		"<unk> ▁A <sos/eos> B ▁<unk> C #0":     "AB C [{AB 0.1 0.4} {C 0.4 0.6}]",
		"h i | y o |":                          "hi yo [{hi 0 0.2} {yo 0.3 0.5}]",
		"▁Well ; .5 ▁it ' s .3 !":              "Well; it's! [{Well; 0 0.1} {it's! 0.7 1}]",
		"▁你 好 ▁世界 。":                           "你好世界。 [{你 0 0.1} {好 0.1 0.2} {世 0.2 0.21} {界。 0.21 0.3}]",
		"是 ▁MON DAY 吗 「 コー 」":                  "是 MONDAY吗「コー」 [{是 0 0.1} {MONDAY 0.1 0.3} {吗 0.3 0.4} {「コ 0.4 0.5} {ー」 0.5 0.6}]",
		"▁안녕 ▁하 세요":                            "안녕 하세요 [{안녕 0 0.1} {하세요 0.1 0.3}]",
		"<0xE4> <0xBD> <0xA0> ▁ <0xC3> <0xA9>": "你 é [{你 0 0.3} {é 0.3 0.6}]",
		"<0xBD> ▁A <0xE4> B <0x0A> C <0xE4>":   "AB C [{AB 0.1 0.4} {C 0.4 0.6}]",
		"▁Ƌţ Ņ ▁ƌŋţ ▁OK":                       "你好 OK [{你 0 0.2} {好 0.2 0.3} {OK 0.3 0.4}]",
		"▁Šī ▁māja":                            "Šī māja [{Šī 0 0.1} {māja 0.1 0.2}]",
	} {
		s := scriptOf(tokens + " .3")
		finals := finalsOf(s.stage(t, decision.Captions(tenHertz, usualCaptions)).Run(s.rows).Events)
		require.Len(t, finals, 1, tokens)
		assert.Equal(t, want, fmt.Sprint(finals[0].Label, " ", finals[0].Words), tokens)
	}
}

func TestCaptionsComeAsSoonAsTheyAreKnown(t *testing.T) {
	for tokens, want := range map[string][]string{
		"▁A B .12 ▁C":             {"0:partial A", "1:partial AB", "13:final AB", "14:partial C", "end:final C"},
		"▁A .11 ▁B":               {"0:partial A", "12:partial A B", "end:final A B"},
		"<unk> ▁ .20":             nil,
		"<0xE4> <0xBD> <0xA0>":    {"2:partial 你", "end:final 你"},
		"▁A <0xC3> .13 <0xA9>":    {"0:partial A", "13:final A", "15:partial é", "end:final é"},
		"?▁A ?▁A@0 ?▁B@0,?C ▁B@0": {"0:partial A", "2:partial BC", "3:partial B", "end:final B"},
		"?▁A . .":                 {"0:partial A", "1:partial "},
		// A pending guess keeps the utterance open, and one that comes after the silence does not.
		"▁A .10 ?▁B ?▁B@11 ?▁B@11 ▁B@11": {"0:partial A", "11:partial A B", "end:final A B"},
		"▁A .12 ?▁B ▁B@13":               {"0:partial A", "12:final A", "13:partial B", "end:final B"},
	} {
		assert.Equal(t, want, scriptOf(tokens).timeline(t, decision.Captions(tenHertz, usualCaptions)), tokens)
	}
}

func TestEveryWordHasALengthWithinTheInput(t *testing.T) {
	// A search gives the tokens of its tail the time of the input's end.
	for tokens, want := range map[string]string{
		"▁A ▁B@2":         "[{A 0 0.1} {B 0.19 0.2}]",
		"▁A B,▁C@2,▁D@2":  "[{AB 0 0.18} {C 0.18 0.19} {D 0.19 0.2}]",
		"▁A,▁B,▁C ▁D . .": "[{A 0 0.01} {B 0.01 0.02} {C 0.02 0.1} {D 0.1 0.2}]",
	} {
		s := scriptOf(tokens)
		finals := finalsOf(s.stage(t, decision.Captions(tenHertz, usualCaptions)).Run(s.rows).Events)
		assert.Equal(t, want, finals[0].Words.String())
	}
}

func TestALongUtteranceEndsBetweenWords(t *testing.T) {
	s := scriptOf("▁A ▁B C D E ▁F 你 好 吗")
	var labels []string
	for _, e := range finalsOf(s.stage(t, decision.Captions(tenHertz, decision.CaptionRule{Silence: 1.2, MaxDuration: 0.3})).Run(s.rows).Events) {
		labels = append(labels, e.Label)
	}
	assert.Equal(t, []string{"A BCDE", "F你好", "吗"}, labels)
}

// Whatever a model emits, and however fast, no character is lost, cut or repeated.
func TestCaptionsKeepEveryCharacter(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, vocabulary := range [][]string{
		{"▁A", "B", "▁", "你a好b", "<0xE4>,<0xBD> <0xA0>", "!", "「", "<unk>", "é", ".13"},
		{"你", "<0xE4> <0xBD>,<0xA0>"}, {"NOSPACES"}, {"a,<0xC2>,<0x85>,b,<0x09>"}, {"A,B,C,D,E,F"},
	} {
		var tokens []string
		for range 1500 {
			tokens = append(tokens, vocabulary[r.IntN(len(vocabulary))])
		}
		said := strings.NewReplacer("<0xE4>", "你", "<0xBD>", "", "<0xA0>", "", "<unk>", "", ".13", "", "▁", "", ",", "", " ", "", "<0xC2>", "", "<0x85>", "", "<0x09>", "").Replace(strings.Join(tokens, ""))
		s := scriptOf(strings.Join(tokens, " "))
		stage := s.stage(t, decision.Captions(tenHertz, decision.CaptionRule{Silence: 1.2, MaxDuration: 1e6}))
		events := stage.Stream(s.rows, 200, true).Events
		require.Equal(t, stage.Stream(s.rows, 3, false).Events, events)
		var text, words strings.Builder
		var time, end float64
		for _, e := range events {
			require.True(t, utf8.ValidString(e.Label))
			require.GreaterOrEqual(t, e.Time, time)
			time = e.Time
			for word := range e.Words.All() {
				require.True(t, end <= word.Start && word.Start <= word.End && word.End <= e.Time, "%v after %v", word, end)
				end = word.End
				words.WriteString(word.Text)
			}
			if e.Kind == "final" {
				text.WriteString(strings.ReplaceAll(e.Label, " ", ""))
			}
		}
		assert.Equal(t, said, text.String())
		assert.Equal(t, said, words.String())
	}
}

// ctcCaptions decodes scores that spell "HI YOU" in 5 steps.
func ctcCaptions(t *testing.T) (stage *stagetest.Stage, speech []float32) {
	tokens := []string{"<blk>", "▁H", "I", "▁YOU"}
	stage = stagetest.Of(t, []int{4}, decision.CTCTokens(decision.TimeBase{Rate: tenHertz}, tokens, 0), decision.Captions(tenHertz, usualCaptions))
	return stage, []float32{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 1}
}

func TestAnInterruptedUtteranceGetsItsFinalOnTheStreamsClock(t *testing.T) {
	stage, speech := ctcCaptions(t)
	var last pulse.Event
	stream := stage.Model.Open(func(out pulse.Output) { last = out.Event })
	require.NoError(t, stream.StartAt(100))
	require.NoError(t, stream.Write(speech))
	stream.Interrupt()
	text, err := json.Marshal(last)
	require.NoError(t, err)
	assert.JSONEq(t, `{"event":"final","label":"HI YOU","step":4,"time":100.5,"score":1,
		"words":[{"word":"HI","start":100.1,"end":100.3},{"word":"YOU","start":100.4,"end":100.5}]}`, string(text))
	var read pulse.Event
	require.NoError(t, json.Unmarshal(text, &read))
	assert.True(t, read == last)
	assert.True(t, stage.Model.Outputs()[0].Captions)
}

func TestCaptionsCanBeKeptAndSeldomAllocate(t *testing.T) {
	stage, speech := ctcCaptions(t)
	speech = append(speech, slices.Repeat(speech[:4], 12)...)
	const utterances = 1000
	kept := make([]pulse.Event, 0, 4*(utterances+1))
	stream := stage.Model.Open(func(out pulse.Output) { kept = append(kept, out.Event) })
	assert.Zero(t, testing.AllocsPerRun(utterances, func() { _ = stream.Write(speech) }))
	require.Len(t, kept, cap(kept))
	for i, e := range kept {
		require.Equal(t, []string{"H", "HI", "HI YOU", "HI YOU"}[i%4], e.Label)
	}
}

func TestTheSilenceOfCaptionsIsASetting(t *testing.T) {
	stage, speech := ctcCaptions(t)
	var name string
	for setting := range stage.Model.Settings() {
		if strings.HasSuffix(setting, ".silence") {
			name = setting
		}
	}
	tuning, err := stage.Model.Tune(pulse.Settings{name: "0.1"})
	require.NoError(t, err)
	var events []pulse.Event
	stream := stage.Model.Open(func(out pulse.Output) { events = append(events, out.Event) })
	require.NoError(t, stream.Tune(tuning))
	require.NoError(t, stream.Write(speech))
	assert.Equal(t, "HI", finalsOf(events)[0].Label)
	_, err = stage.Model.Tune(pulse.Settings{name: "0"})
	assert.ErrorContains(t, err, "above 0 seconds")
}

func TestSpokenPhrases(t *testing.T) {
	phrases := []string{"turn on", "on", "don't", "空调", "wifi"}
	for tokens, want := range map[string][]string{
		"▁TURN ▁ON ▁IT":                     {"2:phrase turn on", "2:phrase on"},
		"▁ T UR N ▁ O N":                    {"end:phrase turn on", "end:phrase on"},
		"▁Turn - on ! ▁ .20":                {"3:phrase turn on", "3:phrase on"},
		"▁TURN ▁ON LY ▁UP ON ▁RE TURN ▁ON":  {"end:phrase on"},
		"▁ON .20 ▁ON":                       {"6:phrase on", "end:phrase on"},
		"▁ON .8 ▁IT":                        {"6:phrase on"},
		"▁ON .5 LY":                         nil,
		"▁UP .8 ON":                         nil,
		"▁TURN .11 ▁ON":                     {"end:phrase turn on", "end:phrase on"},
		"▁TURN .12 ▁ON":                     {"end:phrase on"},
		"▁DON ’ T ▁ON ' S":                  {"3:phrase don't"},
		"开 空 <0xE8> <0xB0> <0x83> ▁WI FI 吧": {"4:phrase 空调", "7:phrase wifi"},
		// A guess makes no phrase, however long it stands, and one that goes on with the word holds a phrase back.
		"?▁ON " + strings.Repeat("?▁ON@0 ", 9) + "▁ON@1 .9":    {"10:phrase on"},
		strings.Repeat("?▁ON@0 ", 12) + "▁UP@0 .9":             nil,
		strings.Repeat("?▁ON@0,?▁IT@3 ", 12) + "▁ON@0,LY@2 .9": nil,
		"▁ON .4 ?LY ?LY@5 ?LY@5 LY@5":                          nil,
		"▁ON .4 ?▁IT ?▁IT@5 ?▁IT@5 ?▁IT@5 ▁IT@5 .9":            {"9:phrase on"},
	} {
		assert.Equal(t, want, scriptOf(tokens).timeline(t, decision.SpokenPhrases(tenHertz, phrases, phrases, usualPauses)), tokens)
	}
	s := scriptOf(". ▁O N ▁ IT")
	events := s.stage(t, decision.SpokenPhrases(tenHertz, []string{"On!"}, []string{" ON"}, usualPauses)).Run(s.rows).Events
	assert.Equal(t, []pulse.Event{{Kind: "phrase", Label: "On!", Step: 2, Time: 0.2, Score: -1}}, events)
}

func TestPhrasesAllocateNothing(t *testing.T) {
	const times = 40
	s, op := scriptOf(strings.Repeat("?▁ON ▁ON .8 ", times)), decision.SpokenPhrases(tenHertz, []string{"on"}, []string{"on"}, usualPauses)
	assert.Len(t, s.timeline(t, op), times)
	stream := s.stage(t, op).Model.Open(func(pulse.Output) {})
	assert.Zero(t, testing.AllocsPerRun(10, func() { stream.Reset(); _ = stream.Write(s.rows) }))
}

func TestGuessesReachNeitherUsersNorLexicons(t *testing.T) {
	s := scriptOf("?A A@0,?B B@1")
	assert.Equal(t, []string{"1:token A", "2:token B"}, s.timeline(t, decision.MergeEvents()))
	assert.Equal(t, []string{"2:phrase ab"}, s.timeline(t, decision.Phrases(decision.PhraseList{Texts: []string{"ab"}, Tokens: [][]int32{{1, 2}}})))
}
