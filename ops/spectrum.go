package ops

import "github.com/pulsed/pulsed/pulse"

// Power gives the squared magnitude of each bin of a spectrum, [T, …, 2], and drops the last axis.
func Power() pulse.Op { return compose("Power", squaredMagnitude) }

// Magnitude gives the magnitude of each bin of a spectrum, [T, …, 2], and drops the last axis.
func Magnitude() pulse.Op {
	return compose("Magnitude", func(x *pulse.Wire) (*pulse.Wire, error) {
		squared, err := squaredMagnitude(x)
		if err != nil {
			return nil, err
		}
		return squared.Then(Elementwise("Sqrt")), nil
	})
}

// Mask multiplies a spectrum, [T, …, 2], by its second input. Whatever that one's shape, it is real
// if each step has one value per bin, and complex if it has a real and an imaginary part per bin.
func Mask() pulse.Op {
	return &composite{"Mask", 2, 2, 1, func(_ *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		row, err := spectrumShape(in[0])
		maskRow, maskErr := rowShape(in[1])
		if err = orElse(err, maskErr); err != nil {
			return nil, err
		}
		re, im := complexParts(in[0])
		switch bins := count(row) / 2; {
		case count(maskRow) == bins:
			gain := reshapeRows(in[1], with(row, len(row)-1, 1)...)
			re, im = re.Then(Mul(), gain), im.Then(Mul(), gain)
		case count(maskRow) == 2*bins && maskRow[len(maskRow)-1] == 2:
			a, b := complexParts(reshapeRows(in[1], row...))
			re, im = re.Then(Mul(), a).Then(Sub(), im.Then(Mul(), b)), re.Then(Mul(), b).Then(Add(), im.Then(Mul(), a))
		default:
			return nil, badShape("a mask for %d bins has steps of [%[1]d] or [%[1]d, 2], and this one has %v", bins, maskRow)
		}
		return wires(re.Then(Concat(-1), im)), nil
	}}
}

func spectrumShape(x *pulse.Wire) ([]int, error) {
	row, err := rowShape(x)
	if err == nil && (len(row) == 0 || row[len(row)-1] != 2) {
		err = badShape("it takes a spectrum, whose last axis holds a real and an imaginary part")
	}
	return row, err
}

// complexParts splits a spectrum. The FFT keeps each part in one run, so working on them apart copies nothing.
func complexParts(x *pulse.Wire) (re, im *pulse.Wire) {
	return x.Then(Slice(-1, 0, 1, 1)), x.Then(Slice(-1, 1, 2, 1))
}

func squaredMagnitude(x *pulse.Wire) (*pulse.Wire, error) {
	if _, err := spectrumShape(x); err != nil {
		return nil, err
	}
	re, im := complexParts(x)
	return re.Then(Mul(), re).Then(Add(), im.Then(Mul(), im)).Then(Squeeze(-1)), nil
}
