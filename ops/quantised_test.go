package ops_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

// counts is a wire [batch, channels, time, …] with its format.
type counts struct {
	*pulse.Wire
	format quant.Format
}

// A quantiser makes random quantised graphs. Their counts are outputs as integers, so they must be equal.
type quantiser struct {
	*maker
	rules quant.Rules
	kind  pulse.DType
	// wide asks for products that are large enough to round their rows.
	wide bool
}

func (q quantiser) format() quant.Format {
	f := quant.Format{Type: q.kind, Scale: 0.02 + 0.02*q.Float32()}
	least, most := f.Range()
	if q.kind.Size() == 2 {
		f.Scale /= 256
	}
	f.Zero = oneOf(q.maker, (least+most+1)/2, (least+most)/2+int32(q.between(-40, 40)))
	return f
}

func (q quantiser) integers(t pulse.DType, most int, shape ...int) *pulse.Wire {
	x := pulse.NewTensor(t, shape...)
	for i := range x.Len() {
		x.SetInt(i, int64(q.between(-most-1, most)))
	}
	return q.g.Const(x)
}

// operands returns a product's arithmetic, weights and perhaps a bias.
func (q quantiser) operands(x counts, fanIn, outputs int, shape ...int) (quant.Product, []*pulse.Wire) {
	p, kind := quant.Product{In: x.format, Out: q.format(), Rules: q.rules, Dynamic: q.coin()}, oneOf(q.maker, pulse.Int8, pulse.Uint8)
	least, most := p.Out.Range()
	for range oneOf(q.maker, 1, outputs) {
		p.Scales = append(p.Scales, (0.5+q.Float32())/74/float32(math.Sqrt(float64(fanIn))))
		p.Zeros = append(p.Zeros, int32(q.between(120, 135)))
	}
	if kind == pulse.Int8 {
		p.Zeros = oneOf(q.maker, nil, []int32{-3})
	}
	in := []*pulse.Wire{q.integers(kind, 127, shape...), q.integers(oneOf(q.maker, pulse.Int32, pulse.Int64), 3000, outputs)}
	if x.format == quant.Float {
		p.Out, in[1] = quant.Float, q.random(1, outputs)
	} else if q.coin() {
		p.Clamp, p.Min, p.Max = true, max(least, p.Out.Zero-int32(q.IntN(20))), most-int32(q.IntN(50))
	}
	return p, in[:q.between(1, 2)]
}

func (q quantiser) convolution(x counts, transposed bool) counts {
	channels, groups, axes := channelsOf(x.Wire), 1, len(x.Shape)-2
	if q.coin() && !q.wide {
		groups = oneOf(q.maker, channels, 2-channels%2)
	}
	cols := oneOf(q.maker, 1, 1, 2, 3)
	if q.wide {
		cols = 64
	} else if groups == 1 {
		cols = q.width()
	}
	shape, geometry := []int{groups * cols, channels / groups}, tensor.Geometry{Pads: make([]int, 2*axes)}
	if transposed {
		shape = []int{channels, cols}
	}
	for axis := range axes {
		kernel, dilation := q.between(1, 4), q.between(1, 2)
		if q.wide {
			kernel = 1
		}
		shape = append(shape, kernel)
		geometry.Strides, geometry.Dilations = append(geometry.Strides, oneOf(q.maker, 1, 1, 2, 3)), append(geometry.Dilations, dilation)
		if !transposed {
			geometry.Pads[axis] = q.IntN((kernel-1)*dilation + 1)
			geometry.Pads[axes+axis] = (kernel-1)*dilation - geometry.Pads[axis]
		}
	}
	p, in := q.operands(x, channels/groups*shape[2], groups*cols, shape...)
	if transposed {
		return counts{x.Then(p.ConvTranspose(geometry, groups), in...), p.Out}
	}
	return counts{x.Then(p.Conv(geometry, groups), in...), p.Out}
}

func (q quantiser) projection(x counts) counts {
	cols := q.width()
	if q.wide {
		cols = 70
	}
	p, in := q.operands(x, channelsOf(x.Wire), cols, channelsOf(x.Wire), cols)
	return counts{x.Then(tensor.MoveAxis(1, -1)).Then(p.MatMul(), in...).Then(tensor.MoveAxis(-1, 1)), p.Out}
}

func (q quantiser) layer(x counts) counts {
	to, choices := q.format(), 9
	if x.format == quant.Float {
		choices = 4
	}
	switch q.IntN(choices) {
	case 0, 1:
		return q.convolution(x, false)
	case 2:
		return q.convolution(x, true)
	case 3:
		return q.projection(x)
	case 4:
		return counts{x.Then(quant.Requantize(x.format, to, q.rules)), to}
	case 5:
		return counts{x.Then(quant.Table(q.kind, q.kind, func(count int32) int32 { return count ^ 21 })), to}
	case 6:
		// Its zeros are counts, and not the zero point.
		return counts{x.Then(tensor.Pad(len(x.Shape)-1, pulse.Size(q.IntN(4)), pulse.Size(q.IntN(4)), tensor.PadConstant)), x.format}
	case 7:
		return counts{x.Then(tensor.Slice(1, -1, -tensor.End, -1)), x.format}
	}
	other := oneOf(q.maker, x.Then(tensor.Slice(1, 0, 1, 1)), q.integers(q.kind, 127, 1))
	return counts{x.Then(quant.Sum{A: x.format, B: q.format(), Out: to, Subtract: q.coin(), Rules: q.rules}.Op(), other), to}
}

// network quantises x, unless it is to stay float, and returns the outputs.
func (q quantiser) network(signal *pulse.Wire, floats bool) []*pulse.Wire {
	x := counts{signal, quant.Float}
	if !floats {
		x.format = q.format()
		x.Wire = signal.Then(quant.Quantize(x.format, q.rules))
	}
	for layers := q.between(1, 3); layers > 0 && q.g.Err() == nil; layers-- {
		x = q.layer(x)
		if q.wide {
			break // A second would round what the first may differ in.
		}
	}
	if floats {
		// These are folded into the product's step.
		return []*pulse.Wire{x.Then(tensor.Mul(), q.random(1, 1)).Then(tensor.Add(), q.random(1, 1)).Then(tensor.Relu())}
	}
	p, in := q.operands(x, 4, 3, channelsOf(x.Wire), 3)
	p.Out, p.Clamp = oneOf(q.maker, quant.Float, quant.Format{Type: pulse.Int32, Scale: 0.001}), false
	return []*pulse.Wire{x.Then(tensor.Cast(pulse.Int32)), x.Then(quant.Dequantize(x.format)), x.Then(tensor.MoveAxis(1, -1)).Then(p.MatMul(), in...)}
}

func quantisedGraph(seed uint64) *pulse.Graph {
	m := newMaker(seed)
	q := quantiser{m, oneOf(m, quant.ONNX, quant.LiteRT), oneOf(m, pulse.Int8, pulse.Uint8, pulse.Int16), seed%16 == 0}
	floats, shape := seed%4 == 0, []int{m.between(1, 2), m.width(), pulse.Time, m.between(1, 5)}[:m.between(3, 4)]
	if q.wide {
		shape[1] = 64
	}
	x := m.g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(shape...)})
	var outputs []*pulse.Wire
	if seed%5 > 0 {
		outputs = q.network(x, floats)
	} else {
		whole := m.g
		shape[2], m.g = 12, pulse.NewGraph()
		m.g.Output("y", q.network(m.g.Source("window", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(shape...)}), floats)[0])
		outputs = whole.AddAll(submodel.Slide(m.g, 2, tensor.Framing{Size: 12, Hop: oneOf(m, 2, 3, 6)}), x)
		m.g = whole
	}
	for i, w := range outputs {
		m.g.Output(string(rune('a'+i)), w)
	}
	return m.g
}

// requireQuantisedPromises leaves out promptness, which is measured by what a later input changes. Rounding hides that.
func requireQuantisedPromises(t *testing.T, g *pulse.Graph, seed uint64) {
	model, err := ops.Compile(g)
	require.NoError(t, err, "seed %d:\n%v", seed, g)
	c := &trial{graph: g, plain: g, model: model, Rand: rand.New(rand.NewPCG(seed, 2))}
	shortest, ordinary := c.nextLength(1), c.nextLength(20+c.IntN(20))
	err = errors.Join(c.exact(shortest), c.exact(ordinary), c.repeatable([]int{ordinary, shortest, c.nextLength(ordinary + 9)}), c.bounded(ordinary))
	require.NoError(t, err, "seed %d:\n%v", seed, g)
}

func TestLSTMWithByteWeights(t *testing.T) {
	// With 64 inputs it rounds their rows. A state that is rounded too would let the last bits of a sum grow.
	for seed, inputs := range []int{5, 64, 64} {
		q, hidden := quantiser{maker: newMaker(uint64(seed))}, 17
		format := quant.Weights{Zeros: []int32{3}}
		for range 4 * hidden {
			format.Scales = append(format.Scales, 0.001+0.002*q.Float32())
		}
		op := quant.LSTM(false, format, quant.Weights{Scales: []float32{0.002}})
		if seed == 2 {
			op = op.(interface{ ResetEvery(steps int) pulse.Op }).ResetEvery(7)
		}
		x := q.g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 2, inputs)})
		q.g.Output("h", x.Then(op, q.integers(pulse.Int8, 127, 4*hidden, inputs), q.integers(pulse.Int8, 127, 4*hidden, hidden),
			q.random(0.3, 8*hidden), q.random(0.3, 1, hidden), q.random(0.3, 2, hidden)))
		requireQuantisedPromises(t, q.g, uint64(seed))
	}
}

func TestQuantisedStateOfAStepModel(t *testing.T) {
	m := newMaker(1)
	q, g := quantiser{m, quant.LiteRT, pulse.Int8, false}, m.g
	m.g = pulse.NewGraph()
	format := q.format()
	frame := m.g.Source("frame", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, 3)}).Then(quant.Quantize(format, q.rules))
	both := frame.Then(tensor.Concat(1), m.g.Source("state", pulse.Fact{Type: q.kind, Shape: pulse.Sizes(1, 6)}))
	p, in := q.operands(counts{both, format}, 9, 6, 9, 6)
	next := both.Then(p.MatMul(), in...)
	m.g.Output("y", next.Then(tensor.Cast(pulse.Int32)))
	m.g.Output("next", next)
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1, 3)})
	g.Output("y", x.Then(submodel.Scan(m.g, submodel.Carry{Pairs: map[string]string{"next": "state"}})))
	requireQuantisedPromises(t, g, 1)
}

func TestWindowsShareAQuantisedConvolution(t *testing.T) {
	m := newMaker(1)
	q, g := quantiser{m, quant.LiteRT, pulse.Int8, false}, m.g
	m.g = pulse.NewGraph()
	x := counts{format: q.format()}
	x.Wire = m.g.Source("window", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, 4, 20)}).Then(quant.Quantize(x.format, q.rules))
	p, in := q.operands(x, 12, 5, 5, 4, 3)
	m.g.Output("y", x.Then(p.Conv(tensor.Geometry{}, 1), in...).Then(quant.Dequantize(p.Out)))
	signal := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, 4, pulse.Time)})
	g.Output("y", signal.Then(submodel.Slide(m.g, 2, tensor.Framing{Size: 20, Hop: 2})))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	work := 0.0
	for _, step := range (*plan.Model)(model).Steps() {
		work += step.Work
	}
	require.EqualValues(t, 2*5*4*3, work, "each hop computes only its two new steps")
}

func TestRandomQuantisedGraphs(t *testing.T) {
	count := uint64(*graphCount / 8)
	if testing.Short() {
		count /= 5
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		requireQuantisedPromises(t, quantisedGraph(seed), seed)
	}
}
