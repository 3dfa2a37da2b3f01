package ops_test

import (
	"math"

	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// The generator's rules for layers: those within a row, recurrences, attention and nested models.

// epilogue adds what a product can absorb, in any order, and some of what it cannot.
func (m *maker) epilogue(x *pulse.Wire) *pulse.Wire {
	y := m.project(x, channelsOf(x))
	for range m.between(1, 4) {
		constant := oneOf(m, m.random(0.6), m.random(0.6, channelsOf(x), 1))
		switch m.IntN(6) {
		case 0, 1:
			y = y.Then(tensor.Elementwise(oneOf(m, "Relu", "Sigmoid", "Tanh", "Elu", "Gelu", "Softplus", "Abs", "Neg", "Sin")))
		case 2:
			y = y.Then(tensor.Elementwise(oneOf(m, "Add", "Sub", "Mul", "Min", "Max", "PRelu")), constant)
		case 3:
			y = constant.Then(tensor.Elementwise(oneOf(m, "Add", "Sub", "Mul", "Min", "Max")), y)
		case 4:
			y = y.Then(oneOf(m, tensor.Add(), tensor.Add(), tensor.Sub()), x)
		default:
			y = y.Then(tensor.Mul(), oneOf(m, x, y).Then(tensor.Sigmoid()))
		}
	}
	return y
}

func (m *maker) acrossChannels(x *pulse.Wire) *pulse.Wire {
	switch channels := channelsOf(x); m.IntN(8) {
	case 0:
		return x.Then(tensor.Softmax(m.IntN(2)))
	case 1:
		return swapped(swapped(x).Then(tensor.Normalize(2, 0.5)))
	case 2:
		return x.Then(tensor.Sub(), x.Then(tensor.Reduce(oneOf(m, "Mean", "Max", "Min"), m.IntN(2))))
	case 3:
		return x.Then(tensor.Slice(1, -1, -tensor.End, -m.between(1, 2)))
	case 4:
		return x.Then(tensor.Pad(1, pulse.Size(m.IntN(3)), pulse.Size(m.IntN(3)), oneOf(m, tensor.PadConstant, tensor.PadEdge, tensor.PadWrap)))
	case 5:
		return x.Then(tensor.Concat(1), m.random(1, sizeOf(x, 0), 2, 1).Then(tensor.Expand(lengthOf(x))), x.Then(tensor.Tanh()))
	case 6:
		return x.Then(tensor.Sub(), m.firstRows(x, 2).Then(tensor.Reduce("Mean", 2)))
	default:
		return x.Then(tensor.Gather(1), m.g.Const(pulse.Ints([]int64{int64(m.IntN(channels)), -1, 0})))
	}
}

// recur runs along the first axis of [steps, batch, inputs]. The initial state is learned, or
// computed from start, which is [batch, inputs].
func (m *maker) recur(x *pulse.Wire, backward bool, start *pulse.Wire) []*pulse.Wire {
	op, gates, inputs, hidden := tensor.GRU(backward), 3, sizeOf(x, 2), oneOf(m, 1, 3, 4, 8, 17)
	if m.coin() {
		op, gates = tensor.LSTM(backward), 4
	}
	in := []*pulse.Wire{x, m.weights(inputs, gates*hidden, inputs), m.weights(2*hidden, gates*hidden, hidden), m.random(0.3, 2*gates*hidden)}
	for range gates - 2 {
		state := m.random(0.5, 1, hidden)
		if start != nil && m.coin() {
			state = start.Then(tensor.MatMul(), m.weights(inputs, inputs, hidden)).Then(tensor.Tanh())
		}
		in = append(in, state)
	}
	return m.g.AddAll(op, in...)
}

func (m *maker) recurInTime(x *pulse.Wire) *pulse.Wire {
	steps := x.Then(tensor.MoveAxis(2, 0))
	outs := m.recur(steps, false, m.firstRows(steps, 0).Then(tensor.Reduce("Mean", 0)).Then(tensor.Squeeze(0)))
	if len(outs) == 2 && m.IntN(3) == 0 {
		m.output(outs[1])
	}
	return outs[0].Then(tensor.MoveAxis(0, 2))
}

func (m *maker) recurAcross(x *pulse.Wire) *pulse.Wire {
	bins, inputs := m.between(1, 4), m.between(1, 3)
	lanes := lengthOf(x).Mul(x.Shape[0])
	steps := swapped(m.project(x, bins*inputs)).Then(tensor.Reshape(lanes, pulse.Size(bins), pulse.Size(inputs))).Then(tensor.Transpose(1, 0, 2))
	h := m.recur(steps, m.coin(), steps.Then(tensor.Gather(0), m.integer(0)))[0]
	return swapped(h.Then(tensor.Transpose(1, 0, 2)).Then(tensor.Reshape(x.Shape[0], lengthOf(x), h.Shape[2].Times(bins))))
}

// attention lets each chunk see a few chunks around it. Chunks of one step make a band.
func (m *maker) attention(x *pulse.Wire) *pulse.Wire {
	width, chunk, back, ahead, adds := oneOf(m, 1, 2, 4), oneOf(m, 1, 1, 2, 3), m.between(0, 3), m.between(0, 2), m.coin()
	part := func() *pulse.Wire { return swapped(m.project(x, width).Then(tensor.Tanh())) }
	queries, keys, values := part(), part(), part()
	m.hasPlainForm = true
	if m.plain {
		visible := func(i, j int) bool { return i/chunk-j/chunk <= back && j/chunk-i/chunk <= ahead }
		return swapped(queries.Then(plainAttention{visible}, keys, values))
	}
	place := m.g.Add(tensor.Range(lengthOf(x))).Then(tensor.Div(), m.integer(chunk))
	behind := place.Then(tensor.Unsqueeze(1)).Then(tensor.Sub(), place)
	visible := behind.Then(tensor.Elementwise("LessOrEqual"), m.integer(back)).
		Then(tensor.Elementwise("And"), behind.Then(tensor.Elementwise("GreaterOrEqual"), m.integer(-ahead)))
	scores := queries.Then(tensor.MatMul(), swapped(keys))
	if adds {
		scores = scores.Then(tensor.Add(), visible.Then(tensor.Where(), m.g.Scalar(0), m.g.Scalar(-1e9)))
	} else {
		scores = visible.Then(tensor.Where(), scores, m.g.Scalar(float32(math.Inf(-1))))
	}
	return swapped(scores.Then(tensor.Softmax(-1)).Then(tensor.MatMul(), values))
}

// plainAttention never reads a masked step, so a NaN there does not spread as it does through 0×NaN.
type plainAttention struct{ visible func(i, j int) bool }

func (plainAttention) Name() string                                { return "PlainAttention" }
func (plainAttention) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In[:1], nil }

func (a plainAttention) Eval(c *pulse.Call) error {
	steps, width := c.In[0].Shape[1], c.In[0].Shape[2]
	for i := range c.In[0].Shape[0] * steps {
		sums, total := make([]float64, width), 0.0
		for j := i - i%steps; j < i-i%steps+steps; j++ {
			if !a.visible(i%steps, j%steps) {
				continue
			}
			var score float64
			for k := range width {
				score += float64(c.In[0].Floats[i*width+k]) * float64(c.In[1].Floats[j*width+k])
			}
			total += math.Exp(score)
			for k := range width {
				sums[k] += math.Exp(score) * float64(c.In[2].Floats[j*width+k])
			}
		}
		for k, sum := range sums {
			c.Out[0].Floats[i*width+k] = float32(sum / total)
		}
	}
	return nil
}

func (m *maker) nested() *maker { return &maker{Rand: m.Rand, g: pulse.NewGraph()} }

func (m *maker) source(name string, shape ...int) *pulse.Wire {
	return m.g.Source(name, pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(shape...)})
}

// scan runs a step model with two caches and a counter.
func (m *maker) scan(x *pulse.Wire) *pulse.Wire {
	body, batch, channels, depth := m.nested(), sizeOf(x, 0), oneOf(m, 1, 3, 16), m.between(1, 4)
	frame := body.project(body.source("frame", batch, channelsOf(x), 1), channels)
	a, b := body.source("a", batch, channels, depth), body.source("b", batch, channels, depth)
	counter := body.g.Source("counter", pulse.Fact{Type: pulse.Int64})
	next := func(own, other *pulse.Wire) *pulse.Wire {
		return oneOf(body,
			own.Then(tensor.Concat(2), frame).Then(tensor.Slice(2, 1, tensor.End, 1)),
			frame.Then(tensor.Concat(2), own).Then(tensor.Slice(2, 0, -1, 1)),
			own.Then(tensor.Slice(2, -1, -tensor.End, -1)),
			other, own, body.random(1, batch, channels, depth),
			frame.Then(tensor.Expand(pulse.Size(depth))),
			body.project(own, channels).Then(tensor.Mul(), body.g.Scalar(0.3)).Then(tensor.Add(), frame).Then(tensor.Tanh()),
			other.Then(tensor.Mul(), body.g.Scalar(0.5)).Then(tensor.Add(), frame),
		)
	}
	nextA, nextB := next(a, b), next(b, a)
	seen := oneOf(m, a, nextA).Then(tensor.Concat(2), oneOf(m, b, nextB), frame)
	mixed := seen.Then(tensor.Conv(tensor.Geometry{}, 1), body.weights(channels*(2*depth+1), channels, channels, 2*depth+1))
	body.g.Output("y", oneOf(m, seen, mixed, mixed.Then(tensor.Add(), counter.Then(tensor.Cast(pulse.Float32)))))
	body.g.Output("side", oneOf(m, a, nextB, body.project(b, 2), a.Then(tensor.Sigmoid())))
	body.g.Output("next a", nextA)
	body.g.Output("next b", nextB)
	body.g.Output("next counter", counter.Then(tensor.Add(), body.integer(1)).Then(tensor.Elementwise("Mod"), body.integer(3)))

	in := []*pulse.Wire{x.Then(tensor.MoveAxis(2, 0)).Then(tensor.Unsqueeze(3))}
	if m.IntN(4) > 0 {
		learned := m.random(1, batch, channels, depth)
		fromFirstRow := m.project(x.Then(tensor.Slice(2, 0, 1, 1)), channels).Then(tensor.Expand(pulse.Size(depth)))
		in = append(in, oneOf(m, learned, learned, fromFirstRow), m.random(1, batch, channels, depth), m.integer(2))
	}
	carry := submodel.Carry{Pairs: map[string]string{"next a": "a", "next b": "b", "next counter": "counter"}, ResetEvery: oneOf(m, 0, 0, 1, 3, 5)}
	outs := m.g.AddAll(submodel.Scan(body.g, carry), in...)
	y, side := flattened(outs[0].Then(tensor.MoveAxis(0, 1))), flattened(outs[1].Then(tensor.MoveAxis(0, 1)))
	if m.IntN(3) == 0 {
		return m.join(y, m.conv(side))
	}
	return y
}

// slide runs a window model, of which some layers can be computed incrementally and some cannot.
func (m *maker) slide(x *pulse.Wire) *pulse.Wire {
	body, framing := m.nested(), tensor.Framing{Size: m.between(2, 12), Hop: m.down(x), Padded: m.coin()}
	y := body.source("window", sizeOf(x, 0), channelsOf(x), framing.Size)
	for range m.between(1, 4) {
		y = body.windowLayer(y)
	}
	body.g.Output("y", y)
	m.hasPlainForm = true
	if m.plain {
		frames := x.Then(tensor.Frames(2, framing)).Then(tensor.MoveAxis(2, 0))
		return flattened(frames.Then(submodel.Scan(body.g, submodel.Carry{})).Then(tensor.MoveAxis(0, 1)))
	}
	return flattened(x.Then(submodel.Slide(body.g, 2, framing)).Then(tensor.MoveAxis(0, 1)))
}

func (m *maker) windowLayer(x *pulse.Wire) *pulse.Wire {
	size := sizeOf(x, 2)
	kernel := m.between(1, min(size, 3))
	w := tensor.Geometry{Strides: []int{oneOf(m, 1, 1, 2)}, Ceil: m.IntN(4) == 0}
	switch channels := oneOf(m, 1, 2, 5); m.IntN(10) {
	case 0:
		return m.convolve(x, 1, false)
	case 1:
		return x.Then(oneOf(m, tensor.MaxPool([]int{kernel}, w), tensor.AveragePool([]int{kernel}, w, false)))
	case 2:
		return x.Then(tensor.Slice(2, kernel-1, m.between(kernel, size), m.between(1, 2)))
	case 3:
		return x.Then(tensor.Slice(2, kernel-1, tensor.End, 1)).Then(tensor.Add(), x.Then(tensor.Slice(2, 0, size-kernel+1, 1)))
	case 4:
		return x.Then(tensor.Sub(), x.Then(tensor.Reduce("Max", m.between(1, 2))))
	case 5:
		return x.Then(tensor.Add(), m.random(1, oneOf(m, 1, size))).Then(tensor.Tanh())
	case 6:
		return m.project(x.Then(tensor.Unsqueeze(3)).Then(tensor.Squeeze(3)), channels)
	default:
		w.Ceil = false
		return x.Then(tensor.Conv(w, 1), m.weights(kernel*channelsOf(x), channels, channelsOf(x), kernel), m.random(0.5, channels))
	}
}
