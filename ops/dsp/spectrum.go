package dsp

import (
	"cmp"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Power gives the squared magnitude of each bin of a spectrum, [T, …, 2], and drops the last axis.
func Power() pulse.Op { return opkit.Compose("Power", squaredMagnitude) }

// Magnitude gives the magnitude of each bin of a spectrum, [T, …, 2], and drops the last axis.
func Magnitude() pulse.Op {
	return opkit.Compose("Magnitude", func(x *pulse.Wire) (*pulse.Wire, error) {
		squared, err := squaredMagnitude(x)
		if err != nil {
			return nil, err
		}
		return squared.Then(tensor.Elementwise("Sqrt")), nil
	})
}

// Mask multiplies a spectrum, [T, …, 2], by its second input. Whatever that one's shape, it is real
// if each step has one value per bin, and complex if it has a real and an imaginary part per bin.
func Mask() pulse.Op {
	return opkit.ComposeMany("Mask", 2, 2, 1, func(_ *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		row, err := spectrumShape(in[0])
		maskRow, maskErr := opkit.RowShape(in[1])
		if err = cmp.Or(err, maskErr); err != nil {
			return nil, err
		}
		re, im := complexParts(in[0])
		switch bins := opkit.Elements(row) / 2; {
		case opkit.Elements(maskRow) == bins:
			gain := tensor.ReshapeRows(in[1], opkit.ReplaceAxis(row, len(row)-1, 1)...)
			re, im = re.Then(tensor.Mul(), gain), im.Then(tensor.Mul(), gain)
		case opkit.Elements(maskRow) == 2*bins && maskRow[len(maskRow)-1] == 2:
			a, b := complexParts(tensor.ReshapeRows(in[1], row...))
			re, im = re.Then(tensor.Mul(), a).Then(tensor.Sub(), im.Then(tensor.Mul(), b)), re.Then(tensor.Mul(), b).Then(tensor.Add(), im.Then(tensor.Mul(), a))
		default:
			return nil, opkit.BadShape("a mask for %d bins has steps of [%[1]d] or [%[1]d, 2], and this one has %v", bins, maskRow)
		}
		return opkit.Wires(re.Then(tensor.Concat(-1), im)), nil
	})
}

func spectrumShape(x *pulse.Wire) ([]int, error) {
	row, err := opkit.RowShape(x)
	if err == nil && (len(row) == 0 || row[len(row)-1] != 2) {
		err = opkit.BadShape("it takes a spectrum, whose last axis holds a real and an imaginary part")
	}
	return row, err
}

// complexParts splits a spectrum. The FFT keeps each part in one run, so working on them apart copies nothing.
func complexParts(x *pulse.Wire) (re, im *pulse.Wire) {
	return x.Then(tensor.Slice(-1, 0, 1, 1)), x.Then(tensor.Slice(-1, 1, 2, 1))
}

func squaredMagnitude(x *pulse.Wire) (*pulse.Wire, error) {
	if _, err := spectrumShape(x); err != nil {
		return nil, err
	}
	re, im := complexParts(x)
	return re.Then(tensor.Mul(), re).Then(tensor.Add(), im.Then(tensor.Mul(), im)).Then(tensor.Squeeze(-1)), nil
}
