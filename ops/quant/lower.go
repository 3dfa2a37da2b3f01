package quant

import (
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

var elements = map[pulse.DType]kernels.Element{
	pulse.Int8: kernels.Int8, pulse.Uint8: kernels.Uint8, pulse.Int16: kernels.Int16, pulse.Uint16: kernels.Uint16,
	pulse.Int32: kernels.Int32, pulse.Float32: kernels.Float32,
}

func (f Format) forKernels() kernels.Quantization {
	return kernels.Quantization{Type: elements[f.Type], Scale: f.Scale, Zero: f.Zero}
}

func row(data []byte) kernels.ByteRows  { return kernels.ByteRows{Data: data} }
func floatRow(data []byte) kernels.Rows { return kernels.Rows{Data: memory.As[float32](data)} }

// A plan holds an Int32 in eight bytes, and a kernel in four.

func widened(l *pulsing.Lowering, v plan.View, t pulse.DType) []plan.View {
	if t != pulse.Int32 {
		return []plan.View{v}
	}
	return []plan.View{l.Map("go:Widen", convertEach[int64, int32], t.Size(), v)}
}

func narrowed(l *pulsing.Lowering, input int) plan.View {
	if l.Node.Inputs[input].Type != pulse.Int32 {
		return l.In(input)
	}
	return l.Map("go:Narrow", convertEach[int32, int64], kernels.Int32.Size(), l.In(input))
}

func convertEach[To, From int32 | int64](out []byte, in [3][]byte) {
	results := memory.As[To](out)
	for i, value := range memory.As[From](in[0]) {
		results[i] = To(value)
	}
}

func (q quantize) Lower(l *pulsing.Lowering) []plan.View {
	to, rounding := q.to.forKernels(), kernels.RoundEven
	if q.rules == LiteRT {
		rounding = kernels.RoundAway
	}
	return widened(l, l.Map("quantize", func(out []byte, in [3][]byte) {
		x := floatRow(in[0])
		kernels.Quantize(row(out), x, to, rounding, 1, len(x.Data))
	}, to.Type.Size(), l.In(0)), q.to.Type)
}

func (d dequantize) Lower(l *pulsing.Lowering) []plan.View {
	if d.from.Type == pulse.Int32 {
		return nil // The kernel would round a large count before it scales it.
	}
	from := d.from.forKernels()
	return []plan.View{l.Map("dequantize", func(out []byte, in [3][]byte) {
		y := floatRow(out)
		kernels.Dequantize(y, row(in[0]), from, 1, len(y.Data))
	}, pulse.Float32.Size(), l.In(0))}
}

func (r requantize) Lower(l *pulsing.Lowering) []plan.View {
	if r.rules == ONNX {
		return nil
	}
	to := elements[r.to.Type]
	requantizer := kernels.NewRequantizer(elements[r.from.Type], r.from.Zero, kernels.Rescale{
		Type: to, Scales: []float64{float64(r.from.Scale) / float64(r.to.Scale)}, Rounding: kernels.RoundTwice, Zero: r.to.Zero,
	})
	return widened(l, l.Map("requantize", func(out []byte, in [3][]byte) {
		requantizer.Apply(row(out), row(in[0]), 1, len(out)/to.Size())
	}, to.Size(), narrowed(l, 0)), r.to.Type)
}

func (t table) Lower(l *pulsing.Lowering) []plan.View {
	var lookUp plan.MapFunc
	switch from, to := t.from.Size(), t.entries.Type.Size(); {
	case from == 1 && to == 1:
		entries := (*[256]byte)(t.entries.Bytes)
		lookUp = func(out []byte, in [3][]byte) { kernels.Lookup(row(out), row(in[0]), entries, 1, len(out)) }
	case from == 1:
		lookUp = lookUpEach[uint16, uint8](t.entries.Bytes)
	case to == 1:
		lookUp = lookUpEach[uint8, uint16](t.entries.Bytes)
	default:
		lookUp = lookUpEach[uint16, uint16](t.entries.Bytes)
	}
	return []plan.View{l.Map("table", lookUp, t.entries.Type.Size(), l.In(0))}
}

func lookUpEach[To, From uint8 | uint16](table []byte) plan.MapFunc {
	entries := memory.As[To](table)
	return func(out []byte, in [3][]byte) {
		results := memory.As[To](out)
		for i, count := range memory.As[From](in[0]) {
			results[i] = entries[count]
		}
	}
}

func (s sum) Lower(l *pulsing.Lowering) []plan.View {
	rounding, size := kernels.RoundEven, s.Out.Type.Size()
	if s.Rules == LiteRT {
		rounding = kernels.RoundTwice
	}
	adder := kernels.NewAdder(kernels.Addition{
		A: s.A.forKernels(), B: s.B.forKernels(), Result: s.Out.forKernels(),
		Subtract: s.Subtract, Rounding: rounding, Clamp: s.Clamp, Min: s.Min, Max: s.Max,
	})
	spread := func(i int) plan.View { return l.In(i).Broadcast(l.Shape(i), l.OutShape()) }
	return []plan.View{l.Map("add_"+s.Out.Type.String(), func(out []byte, in [3][]byte) {
		adder.Apply(row(out), row(in[0]), row(in[1]), 1, len(out)>>(size-1))
	}, size, spread(0), spread(1))}
}

func (p product) Lower(l *pulsing.Lowering) []plan.View {
	views := p.plain.(pulsing.Lowerer).Lower(l)
	if l.Err() != nil {
		return views
	}
	return widened(l, views[0], p.Out.Type)
}

func (p product) Arithmetic(l *pulsing.Lowering, weights int, channels []int) *kernels.IntProduct {
	var bias *pulse.Tensor
	if !p.takesFloats() && len(l.Node.Inputs) == 3 {
		bias = l.Value(2)
	}
	a := &kernels.IntProduct{
		WeightType: elements[l.Value(weights).Type], Input: elements[p.In.Type], InputZero: p.In.Zero,
		KeepFloat: p.takesFloats() && !p.roundsRows(l.Shape(weights)),
		Result:    kernels.Rescale{Type: elements[p.Out.Type]},
	}
	if r := &a.Result; p.Out != Float {
		r.Rounding, r.Zero, r.Clamp, r.Min, r.Max = p.rounding(bias), p.Out.Zero, p.Clamp, p.Min, p.Max
	}
	for _, channel := range channels {
		a.Result.Scales, a.WeightZeros = append(a.Result.Scales, p.factor(channel)), append(a.WeightZeros, ofChannel(p.Zeros, channel))
		if bias != nil {
			a.Bias = append(a.Bias, bias.Ints[channel])
		}
	}
	return a
}

func (r lstm) Lower(l *pulsing.Lowering) []plan.View { return r.plain.(pulsing.Lowerer).Lower(l) }

func (r lstm) Arithmetic(l *pulsing.Lowering, weights int, channels []int) *kernels.IntProduct {
	return r.formats[weights-1].product().Arithmetic(l, weights, channels)
}
