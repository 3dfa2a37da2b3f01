package ops_test

import (
	"slices"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// The generator's rules that move rows in time.

// window returns a kernel and its geometry for the axes of x after the channels.
func (m *maker) window(x *pulse.Wire, timeStride int, pooling bool) ([]int, tensor.Geometry) {
	n := len(x.Shape) - 2
	kernel, w := make([]int, n), tensor.Geometry{Pads: make([]int, 2*n), Ceil: pooling && m.coin()}
	for i := range kernel {
		k, stride, dilation := m.between(1, 4), timeStride, oneOf(m, 1, 1, 2, 3)
		if size, fixed := x.Shape[2+i].Int(); fixed {
			stride, dilation = m.between(1, 2), m.between(1, 2)
			k = m.between(1, min((size-1)/dilation+1, 3))
		}
		most := (k-1)*dilation + 1
		if 2+i != x.TimeAxis() {
			most = k - 1 // More could hide all of the signal.
		}
		if pooling {
			// A window of nothing but padding has no maximum and no mean.
			most = k - 1
			if dilation > 1 {
				most = 0
			}
		}
		kernel[i], w.Strides, w.Dilations = k, append(w.Strides, stride), append(w.Dilations, dilation)
		w.Pads[i], w.Pads[n+i] = m.between(0, most), m.between(0, most)
	}
	if !pooling && timeStride == 1 && m.IntN(4) == 0 {
		w.Pads, w.Same = nil, oneOf(m, "upper", "lower")
	}
	return kernel, w
}

func (m *maker) groups(channels int) (groups, outputs int) {
	groups = oneOf(m, 1, 1, 2, channels)
	if channels%groups != 0 || groups == 1 {
		return 1, m.width()
	}
	return groups, groups * oneOf(m, 1, 1, 2)
}

func (m *maker) convolve(x *pulse.Wire, stride int, transposed bool) *pulse.Wire {
	kernel, w := m.window(x, stride, false)
	in := channelsOf(x)
	groups, outputs := m.groups(in)
	op, shape := tensor.Conv(w, groups), []int{outputs, in / groups}
	if transposed {
		for i := range w.Pads {
			// Pads cut the result here, so they must leave something of a fixed axis.
			w.Pads[i] -= m.IntN(2)
			if i%len(kernel) != x.TimeAxis()-2 {
				w.Pads[i] = min(w.Pads[i], (kernel[i%len(kernel)]-1)/2)
			}
		}
		// If the kernel leaves gaps, the first steps after a cut may wait for a row that they do not read.
		if i := x.TimeAxis() - 2; stride > 1 && (w.Dilations[i] > 1 || kernel[i] < stride) {
			t, _ := sym.Next(x.Shape[x.TimeAxis()].Plus(-32), 0)
			m.startUp = max(m.startUp, int(t))
		}
		op, shape = tensor.ConvTranspose(w, groups), []int{in, outputs / groups}
	}
	more := []*pulse.Wire{m.weights(in/groups*(&pulse.Tensor{Shape: kernel}).Len(), slices.Concat(shape, kernel)...), m.random(0.5, outputs)}
	return x.Then(op, more[:oneOf(m, 1, 2, 2, 2)]...)
}

func (m *maker) pooled(x *pulse.Wire, stride int) *pulse.Wire {
	kernel, w := m.window(x, stride, true)
	if axis := x.TimeAxis(); axis >= 0 {
		m.g.Add(tensor.Require(x.Shape[axis].Plus(-1), "a step to pool"))
	}
	return x.Then(oneOf(m, tensor.MaxPool(kernel, w), tensor.AveragePool(kernel, w, true), tensor.AveragePool(kernel, w, false)))
}

func (m *maker) conv(x *pulse.Wire) *pulse.Wire {
	if m.IntN(200) > 0 {
		return m.convolve(x, oneOf(m, 1, m.down(x)), false)
	}
	// The plan computes part of so heavy a window some steps ahead.
	const inputs, outputs, kernel = 128, 128, 8
	window := tensor.Geometry{Pads: []int{m.IntN(kernel), m.IntN(kernel)}}
	return m.project(x, inputs).Then(tensor.Conv(window, 1), m.weights(inputs*kernel, outputs, inputs, kernel))
}

func (m *maker) convTranspose(x *pulse.Wire) *pulse.Wire { return m.convolve(x, m.up(x), true) }
func (m *maker) pool(x *pulse.Wire) *pulse.Wire          { return m.pooled(x, m.down(x)) }

func (m *maker) window2D(x *pulse.Wire) *pulse.Wire {
	channels, bins := oneOf(m, 1, 2, 4, 8), m.between(1, 5)
	image := m.project(x, channels*bins).Then(tensor.Reshape(x.Shape[0], pulse.Size(channels), pulse.Size(bins), lengthOf(x)))
	image = image.Then(tensor.MoveAxis(3, m.between(2, 3)))
	switch m.IntN(3) {
	case 0:
		return flattened(m.pooled(image, m.down(x)))
	case 1:
		return flattened(m.convolve(image, m.up(x), true))
	}
	return flattened(m.convolve(image, m.down(x), false))
}

func (m *maker) pad(x *pulse.Wire) *pulse.Wire {
	before, after, n := sym.Const(m.between(-2, 5)), sym.Const(m.between(-2, 5)), m.between(2, 5)
	if m.IntN(3) == 0 {
		after = after.Add(oneOf(m, lengthOf(x).Times(-1).Mod(n), lengthOf(x).Mod(n).Times(-1), lengthOf(x).Mod(n)))
	}
	return m.anyLayout(x, func(x *pulse.Wire, axis int) *pulse.Wire {
		if m.IntN(4) == 0 && x.Type == pulse.Float32 {
			return x.Then(tensor.Pad(axis, before, after, tensor.PadConstant), m.random(1))
		}
		return x.Then(tensor.Pad(axis, before, after, oneOf(m, tensor.PadConstant, tensor.PadEdge, tensor.PadReflect)))
	})
}

func (m *maker) slice(x *pulse.Wire) *pulse.Wire {
	step := oneOf(m, 1, m.down(x))
	return m.anyLayout(x, func(x *pulse.Wire, axis int) *pulse.Wire {
		return x.Then(tensor.Slice(axis, m.between(0, 5), oneOf(m, tensor.End, -m.between(1, 5)), step))
	})
}

// firstRows and lastRows take a fixed number of rows, forward or backward.
func (m *maker) firstRows(x *pulse.Wire, axis int) *pulse.Wire {
	switch start, n := m.between(0, 2), m.between(1, 3); m.IntN(4) {
	case 0:
		return x.Then(tensor.Slice(axis, start+n, start, -1))
	case 1:
		return x.Then(tensor.Gather(axis), m.g.Const(pulse.Ints([]int64{int64(n), int64(start)})))
	default:
		return x.Then(tensor.Slice(axis, start, start+n, m.between(1, 2)))
	}
}

func (m *maker) lastRows(x *pulse.Wire, axis int) *pulse.Wire {
	switch n := m.between(1, 3); m.IntN(4) {
	case 0:
		return x.Then(tensor.Slice(axis, -2, -2-n, -1))
	case 1:
		return x.Then(tensor.Gather(axis), m.g.Const(pulse.Ints([]int64{-1, int64(-n)})))
	default:
		return x.Then(tensor.Slice(axis, -n, tensor.End, 1))
	}
}

func (m *maker) concat(x *pulse.Wire) *pulse.Wire {
	return m.anyLayout(x, func(x *pulse.Wire, axis int) *pulse.Wire {
		fixedRows := func(*pulse.Wire, int) *pulse.Wire {
			shape := []int{sizeOf(x, 0), sizeOf(x, 1), sizeOf(x, 2)}
			shape[axis] = m.between(1, 3)
			return m.random(1, shape...).Then(tensor.Cast(x.Type))
		}
		var parts []*pulse.Wire
		for range m.IntN(3) {
			parts = append(parts, oneOf(m, fixedRows, m.firstRows)(x, axis))
		}
		parts = append(parts, x)
		for range m.IntN(3) {
			parts = append(parts, oneOf(m, fixedRows, m.firstRows, m.lastRows)(x, axis))
		}
		return m.g.Add(tensor.Concat(axis), parts...)
	})
}

func (m *maker) resize(x *pulse.Wire) *pulse.Wire {
	up, down := m.up(x), oneOf(m, 1, 1, 2, 4)
	if m.down(x) == 1 {
		down = 1
	}
	how := tensor.Interpolation{
		Linear: m.coin(), Scale: float64(up) / float64(down),
		Rounding:    oneOf(m, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
		Coordinates: oneOf(m, "half_pixel", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
	}
	return m.anyLayout(x, func(x *pulse.Wire, axis int) *pulse.Wire {
		return x.Then(tensor.Resize(axis, x.Shape[axis].Times(up).Div(down), how))
	})
}

// splitTime stacks frames.
func (m *maker) splitTime(x *pulse.Wire) *pulse.Wire {
	n := m.down(x)
	x = m.divisible(x, n)
	if m.coin() {
		return swapped(swapped(x).Then(tensor.Reshape(x.Shape[0], pulse.Size(pulse.Unknown), x.Shape[1].Times(n))))
	}
	return flattened(x.Then(tensor.Reshape(x.Shape[0], x.Shape[1], lengthOf(x).Div(n), pulse.Size(n))))
}

// shuffle moves channels into time, and may regroup the result at another rate.
func (m *maker) shuffle(x *pulse.Wire) *pulse.Wire {
	up, down, channels := m.up(x), oneOf(m, 1, m.down(x)), oneOf(m, 1, 2, 3, 16)
	x = m.project(m.divisible(x, down), up*channels)
	batch, length := x.Shape[0], lengthOf(x)
	if down > 1 || m.coin() {
		return swapped(swapped(x).Then(tensor.Reshape(batch, length.Times(up).Div(down), pulse.Size(channels*down))))
	}
	x = x.Then(tensor.Reshape(batch, pulse.Size(channels), pulse.Size(up), length)).Then(tensor.Transpose(0, 1, 3, 2))
	return x.Then(tensor.Reshape(batch, pulse.Size(channels), length.Times(up)))
}

// foldTime works on time while that is merged behind another axis.
func (m *maker) foldTime(x *pulse.Wire) *pulse.Wire {
	if m.IntN(3) == 0 {
		return x.Then(tensor.Reshape(x.Shape[0], pulse.Size(pulse.Unknown))).Then(tensor.Tanh()).Then(tensor.Reshape(x.Shape...))
	}
	n := m.down(x)
	x = m.divisible(x, n)
	chunks := swapped(x).Then(tensor.Reshape(lengthOf(x).Div(n).Mul(x.Shape[0]), pulse.Size(n), x.Shape[1]))
	if m.coin() {
		chunks = m.recur(chunks.Then(tensor.Transpose(1, 0, 2)), m.coin(), nil)[0].Then(tensor.Transpose(1, 0, 2))
	} else {
		chunks = chunks.Then(tensor.MatMul(), swapped(chunks).Then(tensor.Tanh())).Then(tensor.Softmax(2)).Then(tensor.MatMul(), chunks)
	}
	return swapped(chunks.Then(tensor.Reshape(x.Shape[0], lengthOf(x), chunks.Shape[2])))
}

func (m *maker) spectrum(x *pulse.Wire) *pulse.Wire {
	n, onesided := oneOf(m, 4, 5, 6, 16), m.IntN(4) > 0
	frames := m.project(x, m.between(1, 2)).Then(tensor.Frames(2, tensor.Framing{Size: n, Hop: m.down(x), Padded: m.coin()}))
	bins := frames.Then(tensor.Mul(), m.weights(n, n)).Then(tensor.Unsqueeze(-1)).Then(tensor.DFT(n, false, onesided))
	switch m.IntN(3) {
	case 0:
		bins = bins.Then(tensor.DFT(n, true, onesided))
	case 1:
		re, im := bins.Then(tensor.Slice(-1, 0, 1, 1)), bins.Then(tensor.Slice(-1, 1, 2, 1))
		bins = re.Then(tensor.Mul(), re).Then(tensor.Add(), im.Then(tensor.Mul(), im)).Then(tensor.Elementwise("Sqrt"))
	}
	return flattened(bins)
}

// indexArithmetic unfolds, repeats or shifts by a Gather of computed positions.
func (m *maker) indexArithmetic(x *pulse.Wire) *pulse.Wire {
	length := lengthOf(x)
	var indices *pulse.Wire
	switch m.IntN(3) {
	case 0:
		size, hop := m.between(1, 4), m.down(x)
		starts := m.g.Add(tensor.Range(length.Plus(hop-size).Div(hop).Max(sym.Const(0)))).Then(tensor.Mul(), m.integer(hop))
		indices = starts.Then(tensor.Unsqueeze(1)).Then(tensor.Add(), m.g.Add(tensor.Range(pulse.Size(size))))
	case 1:
		up := m.up(x)
		indices = m.g.Add(tensor.Range(length.Times(up))).Then(tensor.Div(), m.integer(up))
	default:
		indices = m.g.Add(tensor.Range(length)).Then(tensor.Sub(), m.integer(m.between(1, 3))).Then(tensor.Elementwise("Max"), m.integer(0))
	}
	return flattened(x.Then(tensor.Gather(2), indices))
}

func (m *maker) runningStatistic(x *pulse.Wire) *pulse.Wire {
	sums := m.anyLayout(x, func(x *pulse.Wire, axis int) *pulse.Wire { return x.Then(tensor.CumSum(axis, m.coin(), false)) })
	steps := m.g.Add(tensor.Range(lengthOf(x))).Then(tensor.Add(), m.integer(1)).Then(tensor.Cast(pulse.Float32))
	mean := sums.Then(tensor.Div(), steps)
	return oneOf(m, mean, x.Then(tensor.Sub(), mean))
}

// atRateOf brings y to the rate and length of x.
func (m *maker) atRateOf(x, y *pulse.Wire) *pulse.Wire {
	rows, per := sym.Rate(lengthOf(x))
	yRows, yPer := sym.Rate(lengthOf(y))
	common := sym.GCD(rows*yPer, per*yRows)
	if up := int(rows * yPer / common); up > 1 {
		y = y.Then(tensor.Unsqueeze(3)).Then(tensor.Expand(pulse.Size(up))).Then(tensor.Reshape(y.Shape[0], y.Shape[1], lengthOf(y).Times(up)))
	}
	return fitted(y.Then(tensor.Slice(2, 0, tensor.End, int(per*yRows/common))), lengthOf(x))
}

func (m *maker) join(x, y *pulse.Wire) *pulse.Wire {
	y = m.atRateOf(x, y)
	switch m.IntN(4) {
	case 0:
		return x.Then(tensor.Concat(1), y)
	case 1:
		return m.project(y, 1).Then(tensor.Sigmoid()).Then(tensor.Mul(), x)
	case 2:
		return m.project(x, channelsOf(y)).Then(tensor.Add(), y)
	}
	return m.project(y, channelsOf(x)).Then(tensor.Add(), x)
}

func (m *maker) skip(x *pulse.Wire) *pulse.Wire {
	return m.join(x, oneOf(m, append(m.earlier, m.conv(x))...))
}

func (m *maker) secondInput(x *pulse.Wire) *pulse.Wire {
	return m.join(x, m.input(pulse.Float32, sizeOf(x, 0), m.width(), m.between(1, 3)))
}

// tokenInput moves integers in time, and then looks them up.
func (m *maker) tokenInput(x *pulse.Wire) *pulse.Wire {
	const vocabulary = 7
	tokens := m.input(oneOf(m, pulse.Int64, pulse.Int32, pulse.Bool), sizeOf(x, 0), oneOf(m, 1, 3, 9), m.between(1, 2))
	tokens = oneOf(m, m.pad, m.slice, m.concat, m.splitTime)(tokens)
	if m.coin() {
		m.output(tokens)
	}
	tokens = tokens.Then(tensor.Cast(pulse.Int64))
	if m.coin() {
		tokens = tokens.Then(tensor.CumSum(2, false, false))
	}
	embedded := m.random(1, vocabulary, 2).Then(tensor.Gather(0), tokens.Then(tensor.Elementwise("Mod"), m.integer(vocabulary)))
	return m.join(x, flattened(embedded))
}

func (m *maker) extraOutput(x *pulse.Wire) *pulse.Wire {
	m.output(oneOf(m, x, x, m.conv(x), m.firstRows(x, 2), m.lastRows(x, 2)))
	return x
}

// mask delays bools. Both sides of the choice meet at 0, so that rounding cannot flip the result.
func (m *maker) mask(x *pulse.Wire) *pulse.Wire {
	delay := tensor.Pad(2, sym.Const(m.between(0, 3)), sym.Const(m.between(-1, 2)), oneOf(m, tensor.PadConstant, tensor.PadEdge, tensor.PadReflect))
	positive, late := x.Then(tensor.Elementwise("Greater"), m.g.Scalar(0)).Then(delay), x.Then(delay)
	return positive.Then(tensor.Where(), late, late.Then(tensor.Mul(), m.g.Scalar(0.3)))
}
