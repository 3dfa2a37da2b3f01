package dsp

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Spectral says how a signal becomes a series of spectra, and back.
type Spectral struct {
	tensor.Framing
	// Centred puts the middle of frame i at sample i×Hop, and mirrors the signal at both ends. The
	// signal must be longer than half a frame. It cannot be combined with Padded.
	Centred bool
	Taper   Taper
	// FFT is the length of the transform, by default Size. Zeros follow a shorter frame.
	// Powers of two are fastest.
	FFT int
}

// STFT gives the spectrum of each frame of a signal, unscaled, as FFT/2+1 bins of a real and an
// imaginary part. [T, 1] gives [frames, bins, 2], and more channels give [frames, channels, bins, 2].
func STFT(s Spectral) pulse.Op {
	return opkit.ComposeOnRows("STFT", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		n, taper, err := s.resolve()
		if err != nil {
			return nil, err
		}
		if opkit.Elements(row) == 1 {
			x = tensor.ReshapeRows(x)
		}
		if half := pulse.Size(s.Size / 2); s.Centred {
			x = x.Then(tensor.Pad(0, half, half, tensor.PadReflect))
		}
		x = x.Then(tensor.Frames(0, s.Framing)).Then(tensor.MoveAxis(1, -1))
		x = scaleAlong(x, len(x.Shape)-1, taper)
		if n > s.Size {
			x = x.Then(tensor.Pad(-1, zero, pulse.Size(n-s.Size), tensor.PadConstant))
		}
		return x.Then(tensor.Unsqueeze(-1)).Then(tensor.DFT(n, false, true)), nil
	})
}

// minEnvelope bounds the divisor of InverseSTFT, as a share of its peak. Dividing by less would
// raise rounding errors, and whatever a model added, to audible clicks.
const minEnvelope = 1e-3

// InverseSTFT undoes STFT, and gives [T, channels] aligned with the signal that STFT took. It
// transforms each frame back, tapers it again, overlaps and adds the frames, and divides by the sum
// of the squared tapers. At an end where that sum is under 0.1% of its peak, the signal fades.
//
// F frames give (F−1)×Hop + Size samples, less Size/2 at both ends if Centred, and less Size−Hop at
// the start if Padded.
func InverseSTFT(s Spectral) pulse.Op {
	return opkit.ComposeOnRows("InverseSTFT", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		n, taper, err := s.resolve()
		if err != nil {
			return nil, err
		}
		if bins := n/2 + 1; len(row) < 2 || !slices.Equal(row[len(row)-2:], []int{bins, 2}) {
			return nil, opkit.BadShape("a transform of length %d takes [T, %d, 2] or [T, channels, %[2]d, 2]", n, bins)
		}
		squares, envelope := make([]float64, s.Size), make([]float64, min(s.Hop, s.Size+1))
		for i, value := range taper {
			squares[i] = value * value
			envelope[i%s.Hop] += squares[i]
		}
		floor := minEnvelope * slices.Max(envelope)
		if slices.Min(envelope) <= floor {
			return nil, opkit.BadParameter("tapered frames of %d at a hop of %d leave gaps, so the signal cannot be rebuilt; use a shorter hop", s.Size, s.Hop)
		}
		x = tensor.ReshapeRows(x.Then(tensor.DFT(n, true, true)), opkit.Elements(row[:len(row)-2]), n)
		x = x.Then(tensor.Slice(2, 0, s.Size, 1)).Then(tensor.Transpose(0, 2, 1))
		if front, back := s.margins(); min(front, back) >= s.Size-s.Hop {
			// Every sample that remains lies under a full set of frames, so the divisor is periodic.
			for i := range taper {
				taper[i] /= envelope[i%s.Hop]
			}
			return s.join(scaleAlong(x, 1, taper)), nil
		}
		weights := constantFor(x, squares, 1, s.Size).Then(tensor.Expand(x.Shape[0], pulse.Size(s.Size)))
		divisor := s.join(weights).Then(tensor.Elementwise("Max"), x.Graph().Scalar(float32(floor)))
		return s.join(scaleAlong(x, 1, taper)).Then(tensor.Div(), divisor), nil
	})
}

// resolve checks s, and returns the length of the transform and the taper.
func (s Spectral) resolve() (n int, taper []float64, err error) {
	n = cmp.Or(s.FFT, s.Size)
	switch {
	case s.Size < 1 || s.Hop < 1:
		return 0, nil, opkit.BadParameter("a frame's size and hop must be at least 1, and are %d and %d", s.Size, s.Hop)
	case n < s.Size || n > limit.RowElements/2:
		return 0, nil, opkit.BadParameter("the transform's length must be from the frame's size, %d, to %d, and is %d", s.Size, limit.RowElements/2, n)
	case s.Centred && s.Padded:
		return 0, nil, opkit.BadParameter("frames can be centred or padded, but not both")
	}
	taper, err = s.Taper.values(s.Size)
	return n, taper, err
}

// margins returns how many samples STFT puts before and after the signal, whatever its length.
func (s Spectral) margins() (front, back int) {
	switch {
	case s.Centred:
		return s.Size / 2, s.Size / 2
	case s.Padded:
		return s.Size - s.Hop, 0
	}
	return 0, 0
}

// join overlaps and adds frames, and cuts off the margins.
func (s Spectral) join(framed *pulse.Wire) *pulse.Wire {
	front, back := s.margins()
	return cutEnds(framed.Then(OverlapAdd(s.Hop)), front, back)
}
