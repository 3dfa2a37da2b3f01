package decision

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/decision/internal/phrase"
	"github.com/pulsed/pulsed/ops/decision/pieces"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
)

// PauseRule says what the seconds without a token mean for a phrase.
type PauseRule struct {
	// After Pause a word is taken to be whole, though no other has begun.
	Pause float64 `json:"pause"`
	// No phrase spans a Silence.
	Silence float64 `json:"silence"`
}

// maxSpokenAtOnce bounds the phrases of one step. Stream.Capped counts any others.
const maxSpokenAtOnce = 64

// The values of the state, after the automaton's own.
const (
	pendingBytes = phrase.StateLen + iota
	// wordState is one of the four below.
	wordState
	// The token that held the latest letter.
	letterStep
	letterTime
	letterScore
	spokenStateLen
)

const (
	afterSilence = iota
	afterGap
	inWord
	// inPause is inWord once the phrases that end with the word have been emitted.
	inPause
)

// SpokenPhrases finds phrases in the text that a wire of tokens spells, whichever tokens those are. It matches whole words,
// and ignores letter case and punctuation. spellings holds each phrase as the model writes it. The rate is that of TimeBase.
//
// A phrase is emitted once the next word begins, the speaker pauses, or the input ends. A beam's guesses make
// none, since they may be withdrawn. It has the step, time and score of its last token. Phrases may overlap, and those that end together come longest first.
func SpokenPhrases(rate float64, labels, spellings []string, own PauseRule) pulse.Op {
	labels = slices.Clone(labels)
	symbols := make([][]int32, len(spellings))
	for i, spelling := range spellings {
		symbols[i] = pieces.Symbols(spelling)
	}
	return opkit.Compose("SpokenPhrases", func(x *pulse.Wire) (*pulse.Wire, error) {
		heard, err := speechOf(x, rate)
		if err != nil {
			return nil, err
		}
		if len(labels) == 0 || len(labels) != len(symbols) || slices.ContainsFunc(symbols, func(s []int32) bool { return len(s) == 1 }) {
			return nil, opkit.BadParameter("it needs at least one phrase, and a spelling with a word in it for each")
		}
		m := phraseMatcher{speech: heard, automaton: phrase.New(symbols, phrase.Limit{Matches: maxSpokenAtOnce, Span: 1})}
		d := newDecision("SpokenPhrases", fmt.Sprint(rate, digest(x.Labels), digest(symbols), digest(labels)), labels, maxSpokenAtOnce, spokenStateLen)
		d.capped = func(state []int64) int64 { return state[phrase.DroppedSlot] }
		return listenTo(x, d, own, func(rule PauseRule) (speechStep, error) {
			if !(rule.Pause > 0 && rule.Silence > 0) {
				return nil, opkit.BadParameter("the pause and the silence must be above 0 seconds, and are %g and %g", rule.Pause, rule.Silence)
			}
			tuned := m
			tuned.pause, tuned.silence = heard.stepsFor(rule.Pause), heard.stepsFor(rule.Silence)
			return tuned.step, nil
		})
	})
}

type phraseMatcher struct {
	speech
	automaton      *phrase.Automaton
	pause, silence int64
}

func (m *phraseMatcher) step(step, _ int64, in eventSlots, state, row []int64, last bool) {
	clear(row)
	reader := phraseReader{phraseMatcher: m, state: state, row: row}
	for token := range in.tokens {
		reader.readToken(token)
	}
	guess, guessing := in.firstGuess()
	next := nextStep(step, guess, guessing)
	if last {
		next = math.MaxInt64
	}
	reader.wait(next)
}

// A phraseReader reads one row's tokens.
type phraseReader struct {
	*phraseMatcher
	state, row []int64
	emitted    int
}

func (r *phraseReader) readToken(token event.Slot) {
	r.wait(token.Step)
	for _, b := range []byte(r.Texts[token.Label]) {
		if c, whole := (*pieces.Pending)(&r.state[pendingBytes]).Add(b); whole {
			r.read(c, token)
		}
	}
}

// wait takes note that no token comes before the step next.
func (r *phraseReader) wait(next int64) {
	quiet := next - r.state[letterStep]
	if quiet > min(r.pause, r.silence) {
		r.pauseInWord()
	}
	if quiet > r.silence && r.state[wordState] != afterSilence {
		clear(r.state[:phrase.DroppedSlot])
		r.state[wordState] = afterSilence
	}
}

// pauseInWord emits the phrases that end with the open word. The word stays open, so that a late
// piece of it begins no other.
func (r *phraseReader) pauseInWord() {
	if r.state[wordState] != inWord {
		return
	}
	before := [phrase.DroppedSlot]int64(r.state)
	r.endWord()
	copy(r.state, before[:])
	r.state[wordState] = inPause
}

func (r *phraseReader) read(c rune, token event.Slot) {
	state := r.state
	symbol, alone := pieces.Symbol(c)
	if symbol == pieces.Gap || alone || state[wordState] == afterSilence {
		r.endWord()
	}
	if symbol == pieces.Gap {
		return
	}
	r.automaton.Step(state, symbol, nil) // Phrases end only with a gap.
	state[wordState], state[letterStep] = inWord, token.Step
	state[letterTime], state[letterScore] = opkit.StoreFloat(token.Time), int64(math.Float32bits(token.Score))
	if alone {
		r.endWord()
	}
}

// endWord gives the automaton a gap, unless it has just had one.
func (r *phraseReader) endWord() {
	state, was := r.state, r.state[wordState]
	if was == afterGap {
		return
	}
	state[wordState] = afterGap
	var room [maxSpokenAtOnce]int32
	for _, id := range r.automaton.Step(state, pieces.Gap, room[:0]) {
		switch {
		case was == inPause:
		case r.emitted == maxSpokenAtOnce:
			state[phrase.DroppedSlot]++
		default:
			eventSlots(r.row[r.emitted*event.Width:]).put(event.Slot{
				Kind: event.Phrase, Label: int64(id - 1), Step: state[letterStep],
				Time: opkit.LoadFloat(state[letterTime]), Score: math.Float32frombits(uint32(state[letterScore])),
			})
			r.emitted++
		}
	}
}
