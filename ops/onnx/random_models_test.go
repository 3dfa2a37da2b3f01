package onnx_test

import (
	"math"
	"math/rand/v2"
)

// A sketch draws a model from [T, 2] to [steps, 2] whose layers use positions and lengths.
// Many are made to look regular for a while and then change.
type sketch struct {
	model
	*rand.Rand
	latest int // the greatest distance that a constant spells
}

const (
	longSignal = 40_000
	// longAttention is shorter, since the reference computes every pair of steps.
	longAttention = 800
)

func drawModel(seed uint64) (m model, longest int) {
	s := &sketch{model: newModel(18), Rand: rand.New(rand.NewPCG(seed, 10)), latest: longSignal * 3 / 4}
	layers := []body{s.gate, s.gather, s.gather, s.gather, s.scatter, s.context}
	longest = longSignal
	if s.IntN(3) == 0 {
		layers, longest, s.latest = []body{s.attention}, longAttention, longAttention/2
	}
	x := s.Input("x", "T", 2)
	if s.IntN(3) == 0 {
		x = s.retime(x)
	}
	x = anyOf(s, layers...)(s.model, x)
	if s.IntN(5) == 0 {
		x = anyOf(s, s.gate, s.gather, s.scatter)(s.model, s.retime(x))
	}
	s.Output("y", x)
	return s.model, longest
}

func anyOf[T any](s *sketch, choices ...T) T { return choices[s.IntN(len(choices))] }

// pick draws one of several parts, and builds only that.
func (s *sketch) pick(parts ...func() string) string { return anyOf(s, parts...)() }

func (s *sketch) small() int { return 1 + s.IntN(6) }

// distance is as often a few steps as a few hundred or many thousand.
func (s *sketch) distance() int { return int(math.Pow(float64(s.latest), s.Float64())) + 1 }

func (s *sketch) last(x string) string { return s.op("Sub", s.size(x, 0), 1) }

// retime changes the signal's length or rate.
func (s *sketch) retime(x string) string {
	return s.pick(
		func() string {
			return s.op("Slice", x, ints{int64(s.IntN(3))}, ints{end}, ints{0}, ints{int64(1 + s.IntN(3))})
		},
		func() string { return s.slice(x, 0, 0, -int64(s.small())) },
		func() string { return s.op("Pad", x, ints{int64(s.IntN(4)), 0, int64(s.IntN(4)), 0}) },
		func() string {
			return s.op("Pad", x, s.vector(0, 0, s.op("Mod", s.op("Neg", s.size(x, 0)), 1+s.small()), 0))
		},
		func() string {
			return s.op("Reshape", s.op("Concat", x, s.op("Neg", x), attrs{"axis": 1}), ints{-1, 2})
		},
	)
}

// scaled divides a position by about so much, in integers or in floats.
func (s *sketch) scaled(i string, by int) string {
	factor := anyOf(s, 1, 1, 1, 1, 1, 0.9999, 1.00002, 0.999) / float64(by)
	return s.pick(
		func() string { return s.op("Div", i, by) },
		func() string { return s.op("Div", s.op("Sub", i, s.op("Mod", i, by)), by) },
		func() string { return s.whole(s.op("Mul", s.float(i), factor)) },
		func() string {
			return s.whole(s.op(anyOf(s, "Floor", "Ceil", "Round"), s.op("Div", s.float(i), 1/factor)))
		},
		func() string {
			return s.whole(s.op("Relu", s.op("Sub", s.op("Mul", s.op("Add", s.float(i), 0.5), factor), 0.5)))
		},
	)
}

// number is an integer function of some positions in x, and perhaps of its length.
func (s *sketch) number(x, i string, depth int) string {
	if depth == 0 {
		return i
	}
	inner := func() string { return s.number(x, i, depth-1) }
	return s.pick(
		inner,
		func() string { return s.scaled(inner(), anyOf(s, s.small(), s.distance())) },
		func() string {
			return s.op("Mod", inner(), anyOf(s, 1+s.small(), s.distance()), attrs{"fmod": s.IntN(2)})
		},
		func() string {
			return s.op(anyOf(s, "Add", "Sub", "Min", "Max"), inner(), anyOf(s, s.small(), s.distance()))
		},
		func() string { return s.op(anyOf(s, "Add", "Sub", "Min", "Max"), inner(), inner()) },
		func() string { return s.op("Abs", s.op("Sub", inner(), s.distance())) },
		func() string { return s.op("Mul", inner(), anyOf[any](s, s.small(), -s.small(), i)) },
		func() string { return s.op("Where", s.condition(x, i, depth-1), inner(), s.small()) },
		func() string { return s.op("Sub", s.length(x), inner()) },
		func() string { return s.whole(s.op("Sqrt", s.float(s.op("Abs", inner())))) },
		func() string { return s.lookUp(inner()) },
	)
}

// lookUp reads a stored table that is level but for one entry.
func (s *sketch) lookUp(i string) string {
	table := make(ints, s.distance())
	table[s.IntN(len(table))] = int64(s.small())
	if s.IntN(2) == 0 {
		return s.op("Gather", table, s.op("Mod", i, len(table)))
	}
	return s.op("Gather", table, s.op("Clip", i, 0, len(table)-1))
}

func (s *sketch) length(x string) string {
	n := s.size(x, 0)
	return s.pick(
		func() string { return n },
		func() string { return s.op(anyOf(s, "Sub", "Add", "Min", "Max"), n, s.distance()) },
		func() string { return s.op(anyOf(s, "Div", "Mod"), n, s.distance()) },
		func() string { return s.op("Mul", s.op("Div", s.op("Add", n, s.IntN(4)), 4), 4) },
	)
}

// condition is a bool function of some positions in x.
func (s *sketch) condition(x, i string, depth int) string {
	compare := anyOf(s, "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
	return s.pick(
		func() string { return s.op(compare, s.number(x, i, depth), anyOf(s, s.IntN(3), s.distance())) },
		func() string { return s.op(compare, s.number(x, i, depth), anyOf(s, s.IntN(3), s.distance())) },
		func() string { return s.op(anyOf(s, "Less", compare), s.number(x, i, s.IntN(depth+1)), s.length(x)) },
		func() string { return s.op(compare, s.op("Mul", s.float(i), 0.02), 0.01*float64(s.distance())) },
		func() string {
			return s.op(anyOf(s, "And", "Or", "Xor"), s.condition(x, i, max(depth-1, 0)), s.op("Not", s.op("Less", i, s.size(x, 0))))
		},
	)
}

// gate clears or scales some steps.
func (s *sketch) gate(_ model, x string) string {
	open := s.column(s.condition(x, s.steps(x), s.IntN(3)))
	return s.pick(
		func() string { return s.op("Where", open, x, 0.5) },
		func() string { return s.op("Mul", x, s.float(open)) },
	)
}

// shift is a few steps, which may change with the position.
func (s *sketch) shift(x, i string) string {
	return s.pick(
		func() string { return s.op("Identity", s.small()-3) },
		func() string { return s.op("Where", s.condition(x, i, s.IntN(3)), s.small(), s.small()-3) },
		func() string { return s.op("Clip", s.number(x, i, 1+s.IntN(2)), -2, 3) },
		func() string { return s.op("Mod", s.number(x, i, 1+s.IntN(2)), 1+s.small()) },
	)
}

// inside brings indices into the signal: by its edges, by mirroring its end, or only at its start.
func (s *sketch) inside(x, places string) string {
	return s.pick(
		func() string { return s.op("Clip", places, 0, s.last(x)) },
		func() string { return s.op("Min", s.op("Abs", places), s.last(x)) },
		func() string { return s.op("Abs", s.op("Sub", s.last(x), s.op("Abs", s.op("Sub", s.last(x), places)))) },
		func() string { return s.op("Max", s.op("Sub", places, 3), 0) },
	)
}

// gather delays, repeats or skips steps.
func (s *sketch) gather(_ model, x string) string {
	by, i := s.small(), s.steps(x)
	places := s.pick(
		func() string { return i },
		func() string { return s.op("Mul", s.scaled(i, by), by) },
		func() string {
			i = s.op("Range", 0, s.op("Mul", s.size(x, 0), by), 1)
			return s.scaled(i, by)
		},
		func() string {
			i = s.op("Range", 0, s.op("Div", s.size(x, 0), by), 1)
			return s.op("Mul", i, by)
		},
	)
	return s.op("Gather", x, s.inside(x, s.op("Sub", places, s.shift(x, i))))
}

// context sums some steps around each.
func (s *sketch) context(_ model, x string) string {
	offsets := ints{-int64(anyOf(s, s.small(), s.distance()/16)), 0, int64(s.small())}
	centre := s.op("Sub", s.steps(x), s.shift(x, s.steps(x)))
	around := s.op("Gather", x, s.inside(x, s.op("Add", s.column(centre), offsets)))
	return s.op("ReduceSum", s.op("Mul", around, noise(3, 1)), ints{1}, attrs{"keepdims": 0})
}

// scatter adds steps to others, or writes over a slice.
func (s *sketch) scatter(_ model, x string) string {
	i := s.steps(x)
	return s.pick(
		func() string {
			places := s.op("Add", s.op("Add", i, 2), s.shift(x, i))
			return s.op("ScatterND", s.op("Pad", x, ints{0, 0, 9, 0}), s.column(places), s.op("Tanh", x), attrs{"reduction": "add"})
		},
		func() string {
			from, step := ints{int64(anyOf(s, s.IntN(3), s.distance()))}, ints{int64(s.small())}
			cut := func(all string) string { return s.op("Slice", all, from, ints{end}, ints{0}, step) }
			return s.op("ScatterND", x, s.column(cut(i)), s.op("Neg", cut(x)))
		},
		func() string {
			place := s.pick(
				func() string { return s.op("Identity", anyOf(s, 1, -1)*anyOf(s, s.small(), s.distance())) },
				func() string { return s.op("Sub", s.length(x), s.small()) },
			)
			return s.op("ScatterND", x, s.column(s.vector(place)), noise(1, 2))
		},
	)
}

// hidden is a mask over pairs of steps: a band or chunks, and often something more.
func (s *sketch) hidden(x string) string {
	i, lag := s.steps(x), s.lag(x)
	mask := s.pick(
		func() string { return s.outside(x, anyOf(s, s.small(), s.distance()/8), s.IntN(3)) },
		func() string { return s.op("Greater", s.op("Abs", s.float(lag)), 0.5+float64(s.small())) },
		func() string {
			chunk := s.scaled(i, anyOf(s, s.small(), 16))
			apart := s.op("Sub", s.column(chunk), chunk)
			return s.op("Or", s.op("Less", apart, 0), s.op("Greater", apart, s.IntN(3)))
		},
		func() string {
			size := s.small()
			stop := s.op("Min", s.op("Mul", s.op("Add", s.op("Div", i, size), 1), size), s.size(x, 0))
			return s.op("Or", s.op("GreaterOrEqual", i, s.column(stop)), s.op("Greater", lag, 2*size))
		},
		func() string {
			back := s.op("Add", s.pick(func() string { return s.column(s.shift(x, i)) }, func() string { return s.op("Div", s.length(x), s.distance()) }), 4)
			return s.op("Or", s.op("Less", lag, 0), s.op("Greater", lag, back))
		},
	)
	if s.IntN(2) == 0 {
		return mask
	}
	more := s.condition(x, anyOf(s, lag, lag, i, s.column(i)), s.IntN(3))
	if s.IntN(3) == 0 {
		return s.op("And", mask, s.op("Not", more))
	}
	return s.op("Or", mask, s.op("And", more, s.op("Not", s.op("Equal", lag, 0))))
}

// biased adds to scores what depends on the positions.
func (s *sketch) biased(x, scores string) string {
	of := anyOf(s, s.lag(x), s.lag(x), s.steps(x))
	return s.pick(
		func() string { return scores },
		func() string { return scores },
		func() string { return s.op("Add", scores, s.op("Mul", s.float(of), anyOf(s, -0.125, 0.015625, -8))) },
		func() string {
			return s.op("Add", scores, s.op("Gather", noise(7), s.op("Mod", s.number(x, of, 2), 7)))
		},
		func() string { return s.op("Add", scores, s.op("Sin", s.op("Div", s.float(of), 64.0))) },
		func() string { return s.op("Add", scores, s.float(s.condition(x, of, 1))) },
	)
}

func (s *sketch) attention(_ model, x string) string {
	scores, hidden := s.biased(x, s.scores(x)), s.hidden(x)
	fill := anyOf(s, math.Inf(-1), -math.MaxFloat32, -1e9, -1e4, -1000, -30)
	weights := s.pick(
		func() string { return s.op("Softmax", s.op("Where", hidden, fill, scores)) },
		func() string { return s.op("Softmax", s.op("Add", scores, s.op("Where", hidden, fill, 0.0))) },
		func() string { return s.op("Where", hidden, 0.0, s.op("Softmax", s.op("Where", hidden, fill, scores))) },
		func() string { return s.op("Mul", s.op("Tanh", scores), s.float(s.op("Not", hidden))) },
		func() string {
			powers := s.op("Mul", s.op("Sigmoid", scores), s.float(s.op("Not", hidden)))
			return s.op("Div", powers, s.op("Add", s.op("ReduceSum", powers, ints{1}), 0.01))
		},
	)
	return s.op("MatMul", weights, x)
}
