package dsp

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Mix makes new channels of a signal, [T, …, channels]. The matrix has a row for each new channel,
// with a weight for each old one.
func Mix(matrix [][]float64) pulse.Op {
	rows := make([][]float64, len(matrix))
	for i, weights := range matrix {
		rows[i] = slices.Clone(weights)
	}
	return opkit.ComposeOnRows("Mix", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		if len(row) == 0 || len(rows) == 0 {
			return nil, opkit.BadParameter("it needs a signal with a channel axis, and a matrix with at least one row")
		}
		for i, weights := range rows {
			if channels := row[len(row)-1]; len(weights) != channels {
				return nil, opkit.BadParameter("row %d of the matrix has %d weights, and the signal has %d channels", i+1, len(weights), channels)
			}
			if err := opkit.CheckFinite("weight", weights...); err != nil {
				return nil, err
			}
		}
		return project(x, len(rows), func(from, to int) float64 { return rows[to][from] }), nil
	})
}

// Mono averages the channels of a signal, [T, channels], and gives [T, 1].
func Mono() pulse.Op {
	return opkit.ComposeOnRows("Mono", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		channels := opkit.Elements(row)
		x = tensor.ReshapeRows(x, channels)
		if channels == 1 {
			return x, nil
		}
		return project(x, 1, func(_, _ int) float64 { return 1 / float64(channels) }), nil
	})
}

// project maps the last axis, whose size is fixed, linearly to one of the given size.
func project(x *pulse.Wire, size int, weight func(from, to int) float64) *pulse.Wire {
	width, _ := x.Shape[len(x.Shape)-1].Int()
	weights := make([]float64, width*size)
	for i := range weights {
		weights[i] = weight(i/size, i%size)
	}
	return x.Then(tensor.MatMul(), constantFor(x, weights, width, size))
}

// constantFor adds values to the graph of x, as float32.
func constantFor(x *pulse.Wire, values []float64, shape ...int) *pulse.Wire {
	return x.Graph().Const(pulse.Floats(toFloat32(values), shape...))
}

func toFloat32(values []float64) []float32 {
	floats := make([]float32, len(values))
	for i, value := range values {
		floats[i] = float32(value)
	}
	return floats
}
