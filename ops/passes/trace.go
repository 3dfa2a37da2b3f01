package passes

import (
	"slices"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/position"
)

const (
	maxTraced = 1 << 15 // elements, for one tracer
	// maxLanes is up to how many places on the axes beside time are traced one by one, and not together.
	maxLanes = 64
)

// A tracer writes an element of a positional wire as an expression, by following its coordinates back
// through the ops. An op that it does not know gives an expression with no reach.
type tracer struct {
	*position.Space
	zero        *position.Int
	known       map[traced]position.Value
	tables      map[*pulse.Tensor]any                               // each a position.Table
	substitutes map[*pulse.Wire]func(at coordinates) position.Value // for wires that come from the signal
}

// A coordinates holds the coordinates of an element.
type coordinates = []*position.Int

type traced struct {
	wire *pulse.Wire
	at   [limit.Rank]*position.Int
}

func newTracer(space *position.Space) *tracer {
	return &tracer{Space: space, zero: space.Int(0), known: map[traced]position.Value{}, tables: map[*pulse.Tensor]any{}}
}

// cover returns a few symbolic coordinates that together stand for every element of a shape. Given fixes
// the coordinate on some axes, counted from the end. Short axes are listed place by place.
func (t *tracer) cover(shape []pulse.Dim, given map[int]*position.Int) []coordinates {
	lanes := []coordinates{nil}
	for axis, size := range shape {
		places := coordinates{t.anyPlace(size)}
		if n, fixed := size.Int(); n == 1 && fixed {
			places[0] = t.zero
		} else if place := given[axis-len(shape)]; place != nil {
			places[0] = place
		} else if fixed && n > 0 && n*len(lanes) <= maxLanes {
			places = nil
			for i := range int64(n) {
				places = append(places, t.Int(i))
			}
		}
		var longer []coordinates
		for _, lane := range lanes {
			for _, place := range places {
				longer = append(longer, append(slices.Clip(lane), place))
			}
		}
		lanes = longer
	}
	return lanes
}

// anyPlace returns a coordinate that stands for every place on an axis.
func (t *tracer) anyPlace(size pulse.Dim) *position.Int {
	if n, fixed := size.Int(); fixed {
		return t.Any(int64(n))
	}
	return t.Unknown(position.Interval{High: position.Everything.High}, "combines all the time steps")
}

func (t *tracer) integer(w *pulse.Wire, at coordinates) *position.Int {
	return t.element(w, at).(*position.Int)
}

// element returns the element of a wire at coordinates, to which it may be broadcast.
func (t *tracer) element(w *pulse.Wire, at coordinates) position.Value {
	key := traced{wire: w}
	for axis, size := range w.Shape {
		key.at[axis] = at[len(at)-len(w.Shape)+axis]
		if size == one {
			key.at[axis] = t.zero
		}
	}
	if t.known[key] == nil {
		t.known[key] = t.trace(w, slices.Clone(key.at[:len(w.Shape)]))
	}
	return t.known[key]
}

// trace is element, without its cache.
func (t *tracer) trace(w *pulse.Wire, at coordinates) position.Value {
	switch {
	case t.substitutes[w] != nil:
		return t.substitutes[w](at)
	case w.Value != nil:
		return t.entry(w.Value, at)
	case len(t.known) > maxTraced:
		return t.unknown(w, "takes too many steps to compute")
	}
	value := t.traceComputation(w, at)
	if value == nil {
		value = t.traceMove(w, at)
	}
	if value == nil {
		return t.unknown(w, "passes through "+w.Node.Op.Name()+", which cannot be followed along time")
	}
	return value
}

func (t *tracer) unknown(w *pulse.Wire, obstacle string) position.Value {
	return t.functionOf(w.Type, position.Everything, t.Unknown(position.Everything, obstacle))
}

// functionOf returns a value of which only two things are known: what it depends on, and its bounds.
func (t *tracer) functionOf(of pulse.DType, bounds position.Interval, arguments ...position.Value) position.Value {
	switch of {
	case pulse.Float32, pulse.Float64:
		return t.FloatOf(precisionOf(of), bounds, arguments...)
	case pulse.Bool:
		return t.IntOf(truthWithin(bounds), arguments...)
	}
	return t.IntOf(bounds, arguments...)
}

func precisionOf(t pulse.DType) position.Precision {
	if t == pulse.Float64 {
		return position.Double
	}
	return position.Single
}

// entry returns an element of a constant.
func (t *tracer) entry(x *pulse.Tensor, at coordinates) position.Value {
	switch x.Type {
	case pulse.Float32:
		return position.LookUpFloat(t.Space, position.Single, tableOf(t, x, x.Floats), at)
	case pulse.Float64:
		return position.LookUpFloat(t.Space, position.Double, tableOf(t, x, opkit.Doubles(x.Ints)), at)
	}
	return position.LookUp(t.Space, tableOf(t, x, x.Ints), at)
}

func tableOf[N int64 | float32 | float64](t *tracer, x *pulse.Tensor, values []N) *position.Table[N] {
	if t.tables[x] == nil {
		t.tables[x] = &position.Table[N]{Shape: x.Shape, Values: values}
	}
	return t.tables[x].(*position.Table[N])
}

// choose is a selection that traces only the branches which the test can take.
func choose(test *position.Int, yes, no func() position.Value) position.Value {
	if holds, decided := test.Constant(); decided && holds == 0 {
		return no()
	} else if decided {
		return yes()
	}
	chosen, other := yes(), no()
	if number, isInt := chosen.(*position.Int); isInt {
		return test.Choose(number, other.(*position.Int))
	}
	return test.ChooseFloat(chosen.(*position.Float), other.(*position.Float))
}

// concatenated returns an element of parts that lie one after another along an axis.
func (t *tracer) concatenated(place *position.Int, sizes []pulse.Dim, element func(part int, place *position.Int) position.Value) position.Value {
	var from func(part int, start pulse.Dim) position.Value
	from = func(part int, start pulse.Dim) position.Value {
		own := func() position.Value { return element(part, place.Sub(t.Length(start))) }
		if part == len(sizes)-1 {
			return own()
		}
		end := start.Add(sizes[part])
		return choose(place.AtLeast(t.Length(end)), func() position.Value { return from(part+1, end) }, own)
	}
	return from(0, zero)
}

// index returns an element of indices into an axis, counted from its start.
func (t *tracer) index(indices *pulse.Wire, at coordinates, size pulse.Dim) *position.Int {
	i := t.integer(indices, at)
	return i.NotNegative().Choose(i, i.Add(t.Length(size)))
}

// traceMove follows the ops that only make positions or move elements. It returns nil for others.
func (t *tracer) traceMove(w *pulse.Wire, at coordinates) position.Value {
	inputs := w.Node.Inputs
	switch op := w.Node.Op.(type) {
	case tensor.RangeOp:
		return at[0].Through(op.Value)
	case tensor.LengthsOp:
		return t.concatenated(at[0], slices.Repeat([]pulse.Dim{one}, len(op.Sizes)), func(part int, _ *position.Int) position.Value {
			return t.Length(op.Sizes[part])
		})
	case tensor.ExpandOp:
		return t.element(inputs[0], at)
	case tensor.TransposeOp:
		from := make(coordinates, len(at))
		for axis, source := range op.Order {
			from[source] = at[axis]
		}
		return t.element(inputs[0], from)
	case tensor.ReshapeOp:
		return t.traceReshape(w, at)
	case tensor.SliceOp:
		axis := opkit.FromFront(op.Axis, len(at))
		first, _ := op.Resolve(inputs[0].Shape[axis])
		return t.element(inputs[0], opkit.ReplaceAxis(at, axis, at[axis].Times(int64(op.Step)).Add(t.Length(first))))
	case tensor.ConcatOp:
		axis := opkit.FromFront(op.Axis, len(at))
		var sizes []pulse.Dim
		for _, in := range inputs {
			sizes = append(sizes, in.Shape[axis])
		}
		return t.concatenated(at[axis], sizes, func(part int, place *position.Int) position.Value {
			return t.element(inputs[part], opkit.ReplaceAxis(at, axis, place))
		})
	case tensor.PadOp:
		axis := opkit.FromFront(op.Axis, len(at))
		return t.padded(w, opkit.ReplaceAxis(at, axis, at[axis].Sub(t.Length(op.Before))), axis, op.Mode, op.Mode)
	case tensor.FramesOp:
		place := at[op.Axis].Through(op.Window.Index).Add(at[op.Axis+1].Times(int64(op.Window.Dilation)))
		from := slices.Concat(at[:op.Axis], coordinates{place}, at[op.Axis+2:])
		return t.padded(w, from, op.Axis, padModes[op.Window.Before], padModes[op.Window.After])
	}
	return t.traceGather(w, at)
}

var padModes = map[plan.Edge]tensor.PadMode{plan.Fill: tensor.PadConstant, plan.Repeat: tensor.PadEdge, plan.Reflect: tensor.PadReflect}

// padded returns an element of a node's first input, which is extended beyond both ends of an axis by the given modes.
func (t *tracer) padded(w *pulse.Wire, at coordinates, axis int, before, after tensor.PadMode) position.Value {
	data, place := w.Node.Inputs[0], at[axis]
	last := t.Length(data.Shape[axis].Plus(-1))
	read := func(place *position.Int) position.Value { return t.element(data, opkit.ReplaceAxis(at, axis, place)) }
	beyond := func(mode tensor.PadMode, end *position.Int) func() position.Value {
		return func() position.Value {
			_, fixed := data.Shape[axis].Int()
			switch {
			case mode == tensor.PadEdge:
				return read(end)
			case mode == tensor.PadReflect && !fixed:
				return read(end.Times(2).Sub(place))
			case mode != tensor.PadConstant:
				return t.unknown(w, "wraps around")
			case len(w.Node.Inputs) > 1:
				return t.element(w.Node.Inputs[1], slices.Repeat(coordinates{t.zero}, limit.Rank))
			}
			return t.functionOf(w.Type, position.Point(0))
		}
	}
	return choose(place.NotNegative(), func() position.Value {
		return choose(last.AtLeast(place), func() position.Value { return read(place) }, beyond(after, last))
	}, beyond(before, t.zero))
}

// traceGather follows the three kinds of gather. It returns nil for other ops.
func (t *tracer) traceGather(w *pulse.Wire, at coordinates) position.Value {
	if len(w.Node.Inputs) != 2 {
		return nil
	}
	data, indices := w.Node.Inputs[0], w.Node.Inputs[1]
	switch op := w.Node.Op.(type) {
	case tensor.GatherOp:
		axis := opkit.FromFront(op.Axis, len(data.Shape))
		end := axis + len(indices.Shape)
		return t.element(data, slices.Concat(at[:axis], coordinates{t.index(indices, at[axis:end], data.Shape[axis])}, at[end:]))
	case tensor.GatherElementsOp:
		axis := opkit.FromFront(op.Axis, len(data.Shape))
		return t.element(data, opkit.ReplaceAxis(at, axis, t.index(indices, at, data.Shape[axis])))
	case tensor.GatherNDOp:
		depth, _ := tensor.IndexDepth(indices.Fact)
		lead, from := len(indices.Shape)-1, slices.Clone(at[:op.Batch])
		for i := range depth {
			from = append(from, t.index(indices, append(slices.Clone(at[:lead]), t.Int(int64(i))), data.Shape[op.Batch+i]))
		}
		return t.element(data, append(from, at[lead:]...))
	}
	return nil
}
