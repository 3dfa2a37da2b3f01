// Package quant holds the operators of quantised models, which both importers use: conversions
// between floats and counts, look-up tables, and products with weights of one byte.
//
// A count is an integer that stands for a real number. A wire holds only the counts, and each op is
// told their Format.
//
// It is an inner package: its names may change in any release.
package quant

import (
	"fmt"
	"hash/crc32"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// Format says what the counts of a wire stand for: Scale × (count − Zero).
type Format struct {
	Type  pulse.DType
	Scale float32
	Zero  int32
}

// Float is the format of a wire that is not quantised.
var Float = Format{Type: pulse.Float32}

// Rules say whose rounding an op follows.
type Rules uint8

const (
	// ONNX rescales in float32, and rounds halves to even.
	ONNX Rules = iota
	// LiteRT rounds as its reference kernels do, mostly in fixed point, and halves away from zero.
	LiteRT
)

// String gives the rules' name.
func (r Rules) String() string {
	if r == LiteRT {
		return "LiteRT"
	}
	return "ONNX"
}

func (r Rules) round(value float64) float64 {
	if r == LiteRT {
		return math.Round(value)
	}
	return math.RoundToEven(value)
}

// Range returns the least and the greatest count.
func (f Format) Range() (least, most int32) {
	switch f.Type {
	case pulse.Int8:
		return math.MinInt8, math.MaxInt8
	case pulse.Uint8:
		return 0, math.MaxUint8
	case pulse.Int16:
		return math.MinInt16, math.MaxInt16
	case pulse.Uint16:
		return 0, math.MaxUint16
	}
	return math.MinInt32, math.MaxInt32
}

// Real returns the number that a count stands for.
func (f Format) Real(count int32) float32 {
	return float32(float64(int64(count)-int64(f.Zero)) * float64(f.Scale))
}

// Count returns the count nearest to a number. That of a NaN is the least.
func (f Format) Count(value float32, rules Rules) int32 {
	if value != value {
		value = float32(math.Inf(-1))
	}
	return f.offset(rules.round(float64(value / f.Scale)))
}

// offset adds the zero point to a whole number, and saturates.
func (f Format) offset(whole float64) int32 {
	least, most := f.Range()
	return int32(min(max(whole+float64(f.Zero), float64(least)), float64(most)))
}

// String gives the type, the scale and the zero point.
func (f Format) String() string {
	if f.Type == pulse.Float32 {
		return f.Type.String()
	}
	return fmt.Sprintf("%v(scale %g, zero %d)", f.Type, f.Scale, f.Zero)
}

func (f Format) check() error {
	least, most := f.Range()
	switch {
	case !f.Type.Narrow() && f.Type != pulse.Int32:
		return fault.New(fault.BadType, "counts cannot be of the type %v", f.Type)
	case !(f.Scale > 0 && f.Scale <= math.MaxFloat32):
		return fault.New(fault.BadValue, "its scale is %g, and must be finite and above 0", f.Scale)
	case f.Zero < least || f.Zero > most:
		return fault.New(fault.BadValue, "its zero point %d is no %v", f.Zero, f.Type)
	}
	return nil
}

// zeroPoint returns the count that stands for 0, as a scalar. That of floats is nil.
func (f Format) zeroPoint() *pulse.Tensor {
	if f.Type == pulse.Float32 {
		return nil
	}
	x := pulse.NewTensor(f.Type)
	x.SetInt(0, int64(f.Zero))
	return x
}

// Weights is the format of a constant, which may differ along one axis.
type Weights struct {
	// Scales and Zeros each have one value, or one for each place along Axis. No Zeros means 0.
	Scales []float32
	Zeros  []int32
	Axis   int
}

// Real returns the float32 numbers that the counts in x stand for.
func (w Weights) Real(x *pulse.Tensor) *pulse.Tensor {
	inner := 1
	if max(len(w.Scales), len(w.Zeros)) > 1 {
		inner = (&pulse.Tensor{Shape: x.Shape[w.Axis+1:]}).Len()
	}
	out := pulse.NewTensor(pulse.Float32, x.Shape...)
	for i := range out.Floats {
		out.Floats[i] = Format{Scale: ofChannel(w.Scales, i/inner), Zero: ofChannel(w.Zeros, i/inner)}.Real(int32(x.Int(i)))
	}
	return out
}

// ofChannel reads a list that has a value for each channel, one for all, or none for 0.
func ofChannel[T float32 | float64 | int32](values []T, channel int) T {
	if len(values) == 0 {
		return 0
	}
	return values[channel%len(values)]
}

// digest stands for an op's many parameters in its text, by which graphs are hashed.
func digest(parameters any) string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, parameters)))
}
