package dsp

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// What Audibility says of a frame.
const (
	// Spare frames come from a window that was completed past the end, and holds no sound that was not heard before.
	Spare = iota
	// BeforeSound frames lie in the digital silence with which the signal begins.
	BeforeSound
	Audible
)

// EncoderWindows says how a speech encoder takes the rows of a filter bank.
type EncoderWindows struct {
	Style FilterBankStyle
	// A window of Size rows gives Frames frames, which stand for the Hop rows from First on.
	Size, Hop, First, Frames int
	// Extra rows are put after the last, so that one more window may be completed.
	Extra int
}

// Cut returns the windows [windows, Size, bands]. Rows too few for one hold no words, which is no error.
func (w EncoderWindows) Cut(features *pulse.Wire) *pulse.Wire {
	if w.Extra > 0 {
		features = features.Then(tensor.Pad(0, zero, pulse.Size(w.Extra), tensor.PadConstant), features.Graph().Scalar(w.Style.floor()))
	}
	return w.cut(features)
}

func (w EncoderWindows) cut(rows *pulse.Wire) *pulse.Wire {
	cut, _ := tensor.Framing{Size: w.Size, Hop: w.Hop}.Along(0, rows.Shape[0])
	cut.Least = 0
	return rows.Then(cut)
}

// Audibility returns a row for each of the encoder's frames, which says whether it can hold a word.
func (w EncoderWindows) Audibility(features *pulse.Wire) *pulse.Wire {
	const pastEnd = -math.MaxFloat32
	levels := tensor.ReshapeRows(features.Then(tensor.Reduce("Max", 1)), 1)
	if w.Extra > 0 {
		levels = levels.Then(tensor.Pad(0, zero, pulse.Size(w.Extra), tensor.PadConstant), features.Graph().Scalar(pastEnd))
	}
	// A token may be placed a little ahead of its sound.
	const lead = 10
	quietest := w.Style.floor() + w.Style.tenDecibels()
	isSound := func(level float32) bool { return level > quietest }
	marks := w.cut(levels).Then(&opkit.Stepwise{
		OpName: "Audibility", Parameters: w, Row: pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(w.Frames)}, StateLen: 1,
		Compute: func(c *pulse.Call) {
			window, begun := c.In[0].Floats, &c.State[0].Ints[0]
			first := slices.IndexFunc(window, isSound)
			spare := window[len(window)-1] == pastEnd && !slices.ContainsFunc(window[w.First:], isSound)
			for frame := range c.Out[0].Floats {
				switch {
				case spare:
					c.Out[0].Floats[frame] = Spare
				case *begun == 0 && (first < 0 || first >= w.First+(frame+1)*w.Hop/w.Frames+lead):
					c.Out[0].Floats[frame] = BeforeSound
				default:
					c.Out[0].Floats[frame] = Audible
				}
			}
			if first >= 0 && first < w.First+w.Hop {
				*begun = 1
			}
		},
	})
	return marks.Then(tensor.Reshape(marks.Shape[0].Times(w.Frames), one))
}

// floor returns the features of digital silence.
func (s FilterBankStyle) floor() float32 {
	if s == WhisperStyle {
		return -10
	}
	if s == NeMoStyle {
		return -24 * math.Ln2
	}
	return -23 * math.Ln2
}

func (s FilterBankStyle) tenDecibels() float32 {
	if s == WhisperStyle {
		return 1
	}
	return math.Ln10
}
