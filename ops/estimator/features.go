package estimator

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// Norm is a measure of a row.
type Norm uint8

// The norms. Largest is the largest value, and not the largest magnitude.
const (
	Largest Norm = iota
	L1
	L2
)

// Normalize divides each row by its norm, unless that is 0.
func Normalize(norm Norm) pulse.Op { return normalize{norm: norm} }

type normalize struct {
	onRows
	norm Norm
}

func (normalize) Name() string     { return "RowNormalize" }
func (n normalize) String() string { return fmt.Sprintf("RowNormalize{%d}", n.norm) }

func (normalize) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	width, err := rowWidth(t)
	if err != nil {
		return nil, err
	}
	return []pulse.Fact{rowsOf(t, pulse.Float32, width)}, nil
}

func (n normalize) Eval(c *pulse.Call) error {
	for row := range len(c.In[0].Floats) / widthOf(c.In[0]) {
		in, out := rowAt(c.In[0], row), rowAt(c.Out[0], row)
		divisor := n.norm.of(in)
		if divisor == 0 {
			divisor = 1
		}
		for i, x := range in {
			out[i] = x / divisor
		}
	}
	return nil
}

func (n Norm) of(row []float32) (norm float32) {
	switch n {
	case L1:
		for _, x := range row {
			norm += math.Float32frombits(math.Float32bits(x) &^ (1 << 31))
		}
	case L2:
		var squares float64
		for _, x := range row {
			squares += float64(x) * float64(x)
		}
		norm = float32(math.Sqrt(squares))
	default:
		norm = -math.MaxFloat32
		for _, x := range row {
			if x > norm {
				norm = x
			}
		}
	}
	return norm
}

// Lookup replaces each element that is among the keys by the value at the first such place. All NaNs
// are one key. Any other element becomes otherwise, a scalar of the values' type, or fails if that is nil.
// Keys and values are float32 or int64 vectors.
func Lookup(keys, values, otherwise *pulse.Tensor) (pulse.Op, error) {
	if keys.Len() != values.Len() || otherwise != nil && (otherwise.Type != values.Type || otherwise.Len() != 1) {
		return nil, malformed("it has the keys %v, the values %v and the default %v, which do not fit", keys.Fact(), values.Fact(), otherwise)
	}
	l := &lookup{from: keys.Type, places: make(map[int64]int, keys.Len()), values: values, otherwise: otherwise}
	for i := keys.Len() - 1; i >= 0; i-- {
		l.places[lookupKey(keys, i)] = i
	}
	l.text = fmt.Sprintf("Lookup{%d keys, otherwise %v, %s}", keys.Len(), otherwise, digest(pulse.MemoryOf(keys), pulse.MemoryOf(values)))
	return l, nil
}

type lookup struct {
	from              pulse.DType
	places            map[int64]int
	values, otherwise *pulse.Tensor
	text              string
}

func lookupKey(x *pulse.Tensor, i int) int64 {
	if x.Type != pulse.Float32 {
		return x.Ints[i]
	}
	switch value := x.Floats[i]; {
	case value != value:
		return -1
	case value == 0:
		return 0
	default:
		return int64(math.Float32bits(value))
	}
}

func (*lookup) Name() string                                 { return "Lookup" }
func (l *lookup) String() string                             { return l.text }
func (*lookup) IndependentAlong([]pulse.Fact, int, int) bool { return true }

func (l *lookup) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if len(t.In) != 1 || t.In[0].Type != l.from {
		return nil, fault.New(fault.BadType, "it takes one input, of %v like its keys", l.from)
	}
	return []pulse.Fact{{Type: l.values.Type, Shape: t.In[0].Shape}}, nil
}

func (l *lookup) Eval(c *pulse.Call) error {
	in, out := c.In[0], c.Out[0]
	for i := range len(in.Floats) + len(in.Ints) {
		place, found := l.places[lookupKey(in, i)]
		source := l.values
		if !found {
			source = l.otherwise
		}
		switch {
		case source == nil && in.Type == pulse.Float32:
			return fault.New(fault.BadValue, "%v is none of the model's categories", in.Floats[i])
		case source == nil:
			return fault.New(fault.BadValue, "%d is none of the model's categories", in.Ints[i])
		case out.Type == pulse.Float32:
			out.Floats[i] = source.Floats[place]
		default:
			out.Ints[i] = source.Ints[place]
		}
	}
	return nil
}

// Winner gives the label of the greatest score in each row, or of the first among equals. It drops the last axis.
func Winner(labels []int64) pulse.Op { return winner{labels: labels} }

type winner struct {
	onRows
	labels []int64
}

func (winner) Name() string     { return "Winner" }
func (w winner) String() string { return fmt.Sprintf("Winner%v", w.labels) }

func (w winner) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := requireWidth(t, len(w.labels)); err != nil {
		return nil, err
	}
	return []pulse.Fact{{Type: pulse.Int64, Shape: t.In[0].Shape[:len(t.In[0].Shape)-1]}}, nil
}

func (w winner) Eval(c *pulse.Call) error {
	for row := range c.Out[0].Ints {
		scores, best := rowAt(c.In[0], row), 0
		for i, score := range scores {
			if score > scores[best] {
				best = i
			}
		}
		c.Out[0].Ints[row] = w.labels[best]
	}
	return nil
}
