// Package search finds the tokens that a recogniser's frames most likely stand for: greedily or with a
// beam, for a transducer or for CTC scores. It takes many streams at once, and allocates nothing as it runs.
package search

import (
	"math"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/event"
)

const (
	// MaxBeam bounds the size of a beam.
	MaxBeam   = 32
	maxPlaces = 2 * MaxBeam
	// MaxPerFrame bounds the tokens that a transducer may emit at one frame.
	MaxPerFrame = 16
	// NetworkRows is the most rows that a network is given at once.
	NetworkRows = 128
	// None stands in for a token.
	None = -1
)

// Shape is all that gives a search's state its size and meaning.
type Shape struct {
	// Width is the number of values in a frame, and Tokens that of the tokens, with the blank.
	Width, Tokens, Blank int
	// Beam is the number of hypotheses. With 1, the search is greedy, and must be a transducer's.
	Beam int
	// PerFrame is the most tokens at one frame.
	PerFrame int
	// Unknown is a token that has no event, or None. Unless the decoder has state, it counts as a blank.
	Unknown int
	// A transducer's decoder takes its Context latest tokens, and Recurrent values of state. It gives
	// Prediction values for the joiner, followed by the new state. For CTC, all three are 0.
	Context, Recurrent, Prediction int
}

// places returns the most hypotheses of a stream: those of its beam, and as many again that have begun a hotword.
func (s Shape) places() int {
	if s.Beam == 1 {
		return 1
	}
	return 2 * s.Beam
}

// secondBlank returns the token that counts as a blank besides the blank, or None.
func (s Shape) secondBlank() int {
	if s.Recurrent > 0 {
		return None
	}
	return s.Unknown
}

// EventSlots returns the most events at one frame.
func (s Shape) EventSlots() int {
	if s.Beam == 1 {
		return s.PerFrame
	}
	return maxPending
}

// Rule holds the settings, which may differ from stream to stream.
type Rule struct {
	// A beam leaves a token in doubt for at most Settle frames, and none after Pause frames with no token.
	Settle, Pause int64
	// Hotwords may be nil.
	Hotwords *Hotwords
	// Time returns that of a frame, in seconds.
	Time func(step int64) float64
}

// Network is a decoder or a joiner, which computes many rows at once.
type Network interface {
	// Input returns one row of an input, to be filled. Doing so spoils all results.
	Input(input, row int) []float32
	Run(rows int) error
	Result(row int) []float32
}

// Lane is one stream's part in a batch.
type Lane struct {
	Rule *Rule
	// State and Outputs are the stream's own, of the sizes that Shape gives, and start as zeros.
	State   []int64
	Outputs []float32
	// Frames holds the input from the step First on, and Events an empty row for each frame.
	First  int64
	Frames []float32
	Events []int64
	// Ends is set if the input ends after these frames. Events then has one more row.
	Ends bool

	// Unsound is set by a score that is NaN or +Inf, and Err by whatever stops the stream.
	Unsound bool
	Err     error

	beam          beam
	frame, frames int // the one at hand, and how many there are
	slot          int // the next in that frame's row of events
	taken         int // the tokens that a greedy search has taken at that frame
	// The lane's rows of the joiner's input.
	firstRow, rows int
}

// Searcher holds the scratch memory of one worker.
type Searcher struct {
	Shape
	decoder, joiner Network

	best, hopeful ranking
	successors    []hypothesis
	// extended holds, for each successor whose decoder is yet to run, the token that it takes, and otherwise None.
	extended    []int32
	oldContexts []int64
	scratch     []float32
	reduced     [1]float32
	active      []*Lane
	// decoded holds where each row of the decoder's result goes.
	decoded [][]float32
}

// New returns a searcher. For CTC, it takes no networks.
func New(shape Shape, decoder, joiner Network) *Searcher {
	places, ranked := shape.places(), shape.Beam
	if shape.mergesByBest() {
		ranked *= 2 // Each may have a twin, which takes no place.
	}
	return &Searcher{
		Shape: shape, decoder: decoder, joiner: joiner, best: newRanking(ranked), hopeful: newRanking(shape.Beam),
		successors: make([]hypothesis, 0, places), extended: make([]int32, places),
		oldContexts: make([]int64, (places+1)*shape.Context), scratch: make([]float32, shape.Tokens),
		active: make([]*Lane, 0, NetworkRows/places), decoded: make([][]float32, 0, NetworkRows),
	}
}

// Run searches the frames of each lane. What a lane gets depends on no other.
func (s *Searcher) Run(lanes []Lane) {
	s.forgetWork()
	for i := range lanes {
		s.open(&lanes[i])
	}
	if s.decoder != nil {
		s.runTransducer(lanes)
	} else {
		s.runCTC(lanes)
	}
	for i := range lanes {
		if l := &lanes[i]; l.Ends && l.Err == nil {
			s.settleAll(l)
		}
	}
}

// forgetWork clears what a run has left if it ended in a panic.
func (s *Searcher) forgetWork() {
	s.active, s.decoded, s.successors = s.active[:0], s.decoded[:0], s.successors[:0]
	s.best.empty()
	s.hopeful.empty()
}

func (s *Searcher) open(l *Lane) {
	l.beam, l.frames = s.beamIn(l.State), len(l.Frames)/s.Width
	if !s.isWhole(l.beam, l.Rule.Hotwords) {
		l.Err = errDamaged
		return
	}
	l.beam.adopt(l.Rule.Hotwords)
}

func (l *Lane) step() int64 { return l.First + int64(l.frame) }

func (l *Lane) nextFrame() { l.frame, l.slot, l.taken = l.frame+1, 0, 0 }

func (s *Searcher) frameOf(l *Lane, frame int) []float32 { return l.Frames[frame*s.Width:][:s.Width] }

func (s *Searcher) emit(l *Lane, kind event.Kind, t token) {
	if int(t.id) == s.Unknown {
		return
	}
	slot := event.Slot{Kind: kind, Label: int64(t.id), Step: t.step, Time: l.Rule.Time(t.step), Score: t.score}
	slot.Put(l.Events, l.frame*s.EventSlots()+l.slot)
	l.slot++
}

// highest returns the highest score. If that is not finite, the scores say nothing, and count as a blank.
func (s *Searcher) highest(l *Lane, scores []float32) (top float32, finite bool) {
	kernels.Reduce(kernels.Max, s.reduced[:], kernels.Rows{Data: scores}, 1, len(scores))
	top = s.reduced[0]
	l.Unsound = l.Unsound || !(top <= math.MaxFloat32)
	return top, -math.MaxFloat32 <= top && top <= math.MaxFloat32
}

// highestJoined is highest for a joiner's scores. Those of a frame that starts with −Inf count as a blank.
func (s *Searcher) highestJoined(l *Lane, scores []float32) (top float32, finite bool) {
	if l.Frames[l.frame*s.Width] < -math.MaxFloat32 {
		return 0, false
	}
	return s.highest(l, scores)
}

// logSum returns what must be taken from each score to make it a log-probability.
func (s *Searcher) logSum(scores []float32, top float32) float64 {
	scratch := kernels.Rows{Data: s.scratch}
	s.reduced[0] = top
	kernels.Binary(kernels.Sub, scratch, kernels.Rows{Data: scores}, kernels.Rows{Data: s.reduced[:]}, kernels.SplatB, 1, len(scores))
	kernels.Unary(kernels.Exp, scratch, scratch, 1, len(scores))
	kernels.Reduce(kernels.Add, s.reduced[:], scratch, 1, len(scores))
	return float64(top) + math.Log(float64(s.reduced[0]))
}

var impossible = math.Inf(-1)

// logAdd adds two probabilities, which are given and returned as logarithms.
func logAdd(a, b float64) float64 {
	high, low := max(a, b), min(a, b)
	if low == impossible {
		return high
	}
	return high + math.Log1p(math.Exp(low-high))
}
