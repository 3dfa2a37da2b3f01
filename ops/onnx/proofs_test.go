package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// Each numbers segments of 256 steps, with constants far below that.
var segmentNumbers = map[string]body{
	"chunks of chunks": func(m model, x string) string { return m.op("Div", m.op("Div", m.steps(x), 16), 16) },
	"seconds":          func(m model, x string) string { return m.op("Floor", m.op("Mul", m.float(m.steps(x)), 1.0/256)) },
	"repeated chunks": func(m model, x string) string {
		chunks := m.op("Range", 0, m.op("Div", m.op("Add", m.size(x, 0), 15), 16), 1)
		repeated := m.op("Reshape", m.op("Tile", m.column(m.op("Div", chunks, 16)), ints{1, 16}), ints{-1})
		return m.op("Slice", repeated, ints{0}, m.vector(m.size(x, 0)))
	},
}

// requireRight compares a model that must stream with whole signals.
func requireRight(t *testing.T, b body, lengths ...int) {
	t.Helper()
	f := b.build(18, "T", 4).file(t)
	compiled, err := compile(f, onnx.Options{})
	require.NoError(t, err)
	requireLikeWhole(t, f, compiled, 4, lengths...)
}

func TestAMaskThatChangesLateIsNotTakenForAPlainBand(t *testing.T) {
	for name, number := range segmentNumbers {
		t.Run(name, func(t *testing.T) {
			requireRight(t, func(m model, x string) string {
				segment := number(m, x)
				apart := m.op("Not", m.op("Equal", m.column(segment), segment))
				return m.attend(x, m.scores(x), m.op("Or", m.outside(x, 3, 0), apart))
			}, 5, 530)
		})
	}
}

func early(m model, x string) string { return m.op("Less", m.op("Sqrt", m.float(m.steps(x))), 20.0) }

func TestACurveWithinABandIsComputedAsItStreams(t *testing.T) {
	requireRight(t, func(m model, x string) string {
		widerAtFirst := m.op("And", m.outside(x, 3, 0), m.op("Not", m.column(early(m, x))))
		return m.attend(x, m.scores(x), m.op("Or", m.outside(x, 5, 0), widerAtFirst))
	}, 5, 450)
}

func (m model) whole(x string) string { return m.op("Cast", x, attrs{"to": 7}) }

func (m model) ones(x string) string { return m.op("Expand", ints{1}, m.vector(m.size(x, 0))) }

func (m model) secondsApart(x string) string {
	seconds := m.op("Mul", m.float(m.steps(x)), 0.02)
	return m.op("Sub", m.column(seconds), seconds)
}

// Each looks regular over the first thousands of steps, or at the lengths that a guess would try.
var unprovable = map[string]struct {
	words string
	body  body
}{
	"indices that follow a curve": {"curve of the position", func(m model, x string) string {
		return m.op("Gather", x, m.op("Sub", m.steps(x), m.whole(m.op("Not", early(m, x)))))
	}},
	"indices that drift": {"how floats round", func(m model, x string) string {
		return m.op("Gather", x, m.whole(m.op("Mul", m.float(m.steps(x)), 0.9999)))
	}},
	"indices that rounding moves": {"how floats round", func(m model, x string) string {
		return m.op("Gather", x, m.op("Mul", m.whole(m.op("Mul", m.float(m.steps(x)), 1.0/41)), 41))
	}},
	"indices that overflow 32 bits": {"Gather", func(m model, x string) string {
		factor := m.op("Cast", 100_000, attrs{"to": 6})
		return m.op("Gather", x, m.op("Div", m.op("Mul", m.op("Cast", m.steps(x), attrs{"to": 6}), factor), factor))
	}},
	"a mask of all but the tail": {"Shape", func(m model, x string) string {
		return m.op("Mul", x, m.column(m.float(m.op("Less", m.steps(x), m.op("Sub", m.size(x, 0), 20)))))
	}},
	"a padding mask that counts only every other step": {"ReduceSum", func(m model, x string) string {
		return m.op("Where", m.column(m.op("Less", m.steps(x), m.op("ReduceSum", m.op("Mod", m.steps(x), 2)))), x, 0.0)
	}},
	"a padding mask that stops at a long length": {"Shape", func(m model, x string) string {
		return m.op("Where", m.column(m.op("Less", m.steps(x), m.op("Min", m.size(x, 0), 100_000))), x, 0.0)
	}},
	"a band that grows with the length": {"changes with the signal's length", func(m model, x string) string {
		back := m.op("Add", m.op("Div", m.size(x, 0), 500), 8)
		return m.attend(x, m.scores(x), m.op("Or", m.op("Less", m.lag(x), 0), m.op("Greater", m.lag(x), back)))
	}},
	"a key that is seen again much later": {"how far back", func(m model, x string) string {
		return m.attend(x, m.scores(x), m.op("And", m.outside(x, 3, 0), m.op("Not", m.op("Equal", m.lag(x), 50_000))))
	}},
	"a bias that outgrows the mask": {"how far ahead", func(m model, x string) string {
		scores := m.op("Add", m.scores(x), m.op("Mul", m.float(m.lag(x)), -0.25))
		return m.op("MatMul", m.op("Softmax", m.op("Add", scores, m.op("Where", m.outside(x, 3, 0), -1e4, 0.0))), x)
	}},
	"scores that sink below the fill": {"does not bound", func(m model, x string) string {
		scores := m.op("Sub", m.scores(x), m.op("Mul", m.float(m.steps(x)), 0.125))
		return m.op("MatMul", m.op("Softmax", m.op("Where", m.outside(x, 3, 0), -1e4, scores)), x)
	}},
	"scores that a constant sinks below the fill": {"does not bound", func(m model, x string) string {
		return m.op("MatMul", m.op("Softmax", m.op("Where", m.outside(x, 3, 0), -1000.0, m.op("Sub", m.scores(x), 2000.0))), x)
	}},
	"a window in seconds that ends on a step": {"how floats round", func(m model, x string) string {
		return m.attend(x, m.scores(x), m.op("Greater", m.op("Abs", m.secondsApart(x)), 0.2))
	}},
	"a last row that sees no key": {"does not bound", func(m model, x string) string {
		return m.attend(x, m.scores(x), m.outside(x, -1, 3))
	}},
	"weights that are zero only for usual scores": {"does not bound", func(m model, x string) string {
		return m.op("MatMul", m.op("Relu", m.op("Sub", m.scores(x), m.op("Where", m.outside(x, 3, 0), 50.0, 0.0))), x)
	}},
}

func TestWhatCannotBeProvedIsRefused(t *testing.T) {
	for name, example := range unprovable {
		t.Run(name, func(t *testing.T) {
			_, err := compile(example.body.build(18, "T", 4).file(t), onnx.Options{})
			require.ErrorIs(t, err, fault.Unbounded)
			require.ErrorContains(t, err, example.words)
		})
	}
}

// Each must stream, and be right at a length past its last change.
var provable = map[string]struct {
	length int
	body   body
}{
	"a delay from step 30,000 on": {30_100, func(m model, x string) string {
		return m.op("Gather", x, m.op("Sub", m.steps(x), m.whole(m.op("Greater", m.steps(x), 30_000))))
	}},
	"a long delay beside a look ahead": {2500, func(m model, x string) string {
		return m.op("Gather", x, m.op("Clip", m.op("Add", m.column(m.steps(x)), ints{-2000, 0, 2}), 0, m.op("Sub", m.size(x, 0), 1)))
	}},
	"thirds in floats": {3000, func(m model, x string) string {
		return m.op("Gather", x, m.op("Mul", m.whole(m.op("Mul", m.float(m.steps(x)), 1.0/3)), 3))
	}},
	"thirds in doubles": {3000, func(m model, x string) string {
		double := attrs{"to": 11}
		return m.op("Gather", x, m.op("Mul", m.whole(m.op("Div", m.op("Cast", m.steps(x), double), m.op("Cast", 3, double))), 3))
	}},
	"a window in seconds": {50, func(m model, x string) string {
		return m.attend(x, m.scores(x), m.op("Greater", m.op("Abs", m.secondsApart(x)), 0.21))
	}},
	"times in seconds, compared": {50, func(m model, x string) string {
		key := m.op("Mul", m.float(m.steps(x)), 0.01)
		query := m.column(key)
		return m.attend(x, m.scores(x), m.op("Or", m.op("Greater", key, query), m.op("Less", key, m.op("Sub", query, 0.105))))
	}},
	"keys at a third of the rate": {50, func(m model, x string) string {
		keys := m.op("Slice", x, ints{0}, ints{end}, ints{0}, ints{3})
		apart := m.op("Sub", m.column(m.op("Div", m.float(m.steps(x)), 3.0)), m.float(m.steps(keys)))
		return m.attend(keys, m.op("MatMul", x, m.op("Transpose", keys)), m.op("Or", m.op("Less", apart, 0.0), m.op("Greater", apart, 4.0)))
	}},
	"positions by counting": {50, func(m model, x string) string {
		i := m.op("CumSum", m.ones(x), 0)
		return m.attend(x, m.scores(x), m.op("Greater", m.op("Abs", m.op("Sub", m.column(i), i)), 3))
	}},
	"a length as the sum of a mask": {50, func(m model, x string) string {
		padding := m.op("GreaterOrEqual", m.steps(x), m.op("ReduceSum", m.ones(x)))
		return m.attend(x, m.scores(x), m.op("Or", m.outside(x, 3, 1), padding))
	}},
	"a length as the last of a count": {50, func(m model, x string) string {
		length := m.op("Gather", m.op("CumSum", m.ones(x), 0), -1)
		return m.op("Where", m.column(m.op("Less", m.steps(x), length)), x, 0.0)
	}},
	"a mean over the keys that a mask counts": {50, func(m model, x string) string {
		seen := m.op("Not", m.outside(x, 3, 1))
		return m.op("Div", m.op("MatMul", m.float(seen), x), m.float(m.op("ReduceSum", m.whole(seen), ints{1})))
	}},
	"attention in doubles": {50, func(m model, x string) string {
		double := attrs{"to": 11}
		wide := m.op("Cast", x, double)
		scores := m.op("Where", m.outside(x, 3, 1), m.op("Cast", -1e9, double), m.scores(wide))
		return m.float(m.op("MatMul", m.op("Softmax", scores), wide))
	}},
	"positions from a buffer": {300, func(m model, x string) string {
		i := m.op("Slice", m.op("Range", 0, 8000, 1), ints{0}, m.vector(m.size(x, 0)))
		return m.attend(x, m.scores(x), m.op("Greater", m.op("Abs", m.op("Sub", m.column(i), i)), 3))
	}},
	"a length set past any signal": {50, func(m model, x string) string {
		padding := m.op("GreaterOrEqual", m.op("Mul", m.steps(x), 4), m.Int(1e15))
		return m.attend(x, m.scores(x), m.op("Or", m.outside(x, 3, 1), padding))
	}},
	"a Gaussian bias for a mask": {150, func(m model, x string) string {
		lag := m.float(m.lag(x))
		return m.op("MatMul", m.op("Softmax", m.op("Sub", m.scores(x), m.op("Mul", m.op("Pow", lag, 2.0), 0.5))), x)
	}},
	"a window of its own for each head": {60, func(m model, x string) string {
		lag := m.op("Unsqueeze", m.lag(x), ints{0})
		hidden := m.op("Greater", m.op("Abs", lag), pulse.Ints(ints{2, 19}, 2, 1, 1))
		return m.attend(x, m.scores(x), hidden)
	}},
	"a mask of chunks, repeated to steps": {60, func(m model, x string) string {
		chunks := m.op("Slice", x, ints{0}, ints{end}, ints{0}, ints{2})
		n := m.size(chunks, 0)
		twice := m.op("Expand", m.op("Unsqueeze", m.outside(chunks, 2, 0), ints{1}), ints{1, 2, 1})
		hidden := m.op("Slice", m.op("Reshape", twice, m.vector(m.op("Mul", n, 2), n)), ints{0}, m.vector(m.size(x, 0)))
		return m.attend(chunks, m.op("MatMul", x, m.op("Transpose", chunks)), hidden)
	}},
}

func TestWhatCanBeProvedStreams(t *testing.T) {
	for name, example := range provable {
		t.Run(name, func(t *testing.T) { requireRight(t, example.body, 1, 4, example.length) })
	}
}

func TestIndicesThatChangeLateStream(t *testing.T) {
	for name, number := range segmentNumbers {
		t.Run(name, func(t *testing.T) {
			requireRight(t, func(m model, x string) string {
				return m.op("Gather", x, m.op("Sub", m.steps(x), m.op("Min", m.whole(number(m, x)), 1)))
			}, 5, 700)
		})
	}
}
