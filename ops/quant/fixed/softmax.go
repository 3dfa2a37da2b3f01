package fixed

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// The whole bits of an exponent, and of a sum of exponentials.
const exponentBits, sumBits = 5, 12

// A decay holds what a softmax of bytes needs, for each distance below the greatest of a line.
type decay struct {
	// toExponent takes a distance to Q5. Beyond the distance reach, that would overflow.
	toExponent quant.Multiplier
	reach      int32
	// weights holds the exponentials in Q0, and terms in Q12.
	weights, terms [256]int32
}

func newDecay(scale float64) *decay {
	const fraction = 31 - exponentBits
	d := &decay{toExponent: quant.NewMultiplier(min(scale*(1<<fraction), math.MaxInt32))}
	d.reach = int32(min(math.Ldexp(1<<exponentBits-1, fraction-d.toExponent.Shift), math.MaxUint8))
	for distance := range d.reach + 1 {
		d.weights[distance] = long.exp(d.toExponent.Apply(-distance), exponentBits)
		d.terms[distance] = shiftedDown(d.weights[distance], sumBits)
	}
	return d
}

// total returns the greatest count of a line, and the sum of its exponentials.
func total[T int8 | uint8](d *decay, in []T) (greatest T, sum int32) {
	greatest = slices.Max(in)
	var wide int64
	for _, x := range in {
		wide += int64(d.terms[uint8(greatest-x)])
	}
	return greatest, long.saturated(wide)
}

// Softmax works along the last axis, on the inputs times beta, which is not negative. The results
// span their type, but for those of 16-bit inputs, which are in Q0.
func Softmax(from, to quant.Format, beta float32) pulse.Op {
	d := newDecay(float64(beta) * float64(from.Scale))
	return newLinewise("FixedSoftmax", from, to, beta, map[types]lineFunc{
		{pulse.Int8, pulse.Int8}:   softmaxOfBytes[int8, int8](d, to),
		{pulse.Int8, pulse.Int16}:  softmaxOfBytes[int8, int16](d, to),
		{pulse.Uint8, pulse.Uint8}: softmaxOfBytes[uint8, uint8](d, to),
		{pulse.Uint8, pulse.Int16}: softmaxOfBytes[uint8, int16](d, to),
		{pulse.Int16, pulse.Int16}: softmaxOfShorts(from.Scale * beta),
	})
}

func softmaxOfBytes[In int8 | uint8, Out count](d *decay, to quant.Format) lineFunc {
	least, most := to.Range()
	dropped := 31 - 8*to.Type.Size()
	return onLines(func(out []Out, in []In) {
		greatest, sum := total(d, in)
		inverse, excess := reciprocal(sum, sumBits)
		for i, x := range in {
			out[i] = Out(min(shiftedDown(long.times(inverse, d.weights[uint8(greatest-x)]), excess+dropped)+least, most))
		}
	})
}

// softmaxCurves returns e^x from −10 to 0, and 1/(1+x) from 0 to 1, both in Q0.
var softmaxCurves = sync.OnceValues(func() (exp, overOnePlus *curve) {
	const span = float64(math.MaxUint16)
	return newCurve(10/span, math.MaxInt16, 2/span, 0, math.Exp), newCurve(1/span, math.MinInt16, 2/span, 0, func(x float64) float64 { return 1 / (1 + x) })
})

func softmaxOfShorts(scale float32) lineFunc {
	exp, overOnePlus := softmaxCurves()
	toCurve := quant.NewMultiplier(float64(scale) / (10.0 / math.MaxUint16))
	return onLines(func(out, in []int16) {
		greatest, sum := int32(slices.Max(in)), int64(0)
		for i, x := range in {
			out[i] = int16(exp.at(short.saturated(int64(toCurve.Apply(int32(x)-greatest)) + math.MaxInt16)))
			sum += int64(out[i])
		}
		length := bits.Len64(uint64(sum))
		mantissa := (sum<<32>>(length+1) + 1<<13) >> 14 // From 1 to 2, with 16 fractional bits.
		inverse := int64(overOnePlus.at(short.saturated(mantissa - 3<<15)))
		for i, weight := range out {
			out[i] = int16(min(max((int64(weight)*inverse+1<<(length-2))>>(length-1), 0), math.MaxInt16))
		}
	})
}

// LogSoftmax works on bytes, along the last axis. The results are in 16ths, and the greatest count is 0.
func LogSoftmax(from, to quant.Format) pulse.Op {
	d := newDecay(float64(from.Scale))
	return newLinewise("FixedLogSoftmax", from, to, nil, map[types]lineFunc{
		{pulse.Int8, pulse.Int8}:   logSoftmax[int8](d, math.MinInt8),
		{pulse.Uint8, pulse.Uint8}: logSoftmax[uint8](d, 0),
	})
}

func logSoftmax[T int8 | uint8](d *decay, least int32) lineFunc {
	return onLines(func(out, in []T) {
		greatest, sum := total(d, in)
		offset := logOfSum(sum)
		for i, x := range in {
			sixteenths := int32(-math.MaxUint8)
			if distance := int32(uint8(greatest - x)); distance <= d.reach {
				sixteenths = max(shiftedDown(long.saturated(int64(d.toExponent.Apply(-distance))-int64(offset)), 31-exponentBits-4), sixteenths)
			}
			out[i] = T(min(sixteenths, 0) + math.MaxUint8 + least)
		}
	})
}
