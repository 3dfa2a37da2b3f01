package ops

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// stepwise is a Stepper on time-major inputs, made by a composite that has checked them.
type stepwise struct {
	name string
	// parameters is everything that the step depends on, since graphs are hashed by their text.
	parameters any
	// row is the fact of the output, without its time axis.
	row pulse.Fact
	// state counts the int64 values, zeros at first, that the step keeps in c.State[0].
	state int
	step  func(c *pulse.Call)
	// plain, if set, stands in for a step that uses the kernels when a whole sequence is evaluated.
	plain func(c *pulse.Call)
}

func (s *stepwise) Name() string   { return s.name }
func (s *stepwise) String() string { return fmt.Sprintf("%s%+v", s.name, s.parameters) }

func (s *stepwise) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	out := s.row
	out.Shape = append([]pulse.Dim{t.In[0].Shape[0]}, out.Shape...)
	return []pulse.Fact{out}, nil
}

func (s *stepwise) State([]pulse.Fact) []*pulse.Tensor {
	if s.state == 0 {
		return nil
	}
	return []*pulse.Tensor{pulse.NewTensor(pulse.Int64, s.state)}
}

func (s *stepwise) Step(c *pulse.Call) error {
	s.step(c)
	return nil
}

func (s *stepwise) Eval(c *pulse.Call) error {
	step := s.step
	if s.plain != nil {
		step = s.plain
	}
	wholes := append([]*pulse.Tensor{c.Out[0]}, c.In...)
	rows := make([]*pulse.Tensor, len(wholes))
	for i, x := range wholes {
		rows[i] = &pulse.Tensor{Type: x.Type, Shape: with(x.Shape, 0, 1)}
	}
	call := &pulse.Call{Out: rows[:1], In: rows[1:], State: s.State(nil)}
	for row := range c.Out[0].Shape[0] {
		for i, x := range wholes {
			if width := rows[i].Len(); x.Type == pulse.Float32 {
				rows[i].Floats = x.Floats[row*width:][:width]
			} else {
				rows[i].Ints = x.Ints[row*width:][:width]
			}
		}
		call.Row = int64(row)
		step(call)
	}
	return nil
}

func loadFloat(bits int64) float64 { return math.Float64frombits(uint64(bits)) }

// storeFloat flushes what no float32 could show, so that decaying state never turns denormal.
func storeFloat(value float64) int64 {
	if math.Abs(value) < 1e-60 {
		return 0
	}
	return int64(math.Float64bits(value))
}

func isFinite(value float64) bool { return math.Abs(value) <= math.MaxFloat64 }

func badParameter(format string, args ...any) error {
	return fault.New(fault.BadOption, format, args...)
}

// rowShape returns the shape of one step of a time-major float32 wire.
func rowShape(x *pulse.Wire) ([]int, error) {
	if x.Type != pulse.Float32 {
		return nil, fault.New(fault.BadType, "it takes float32, and has %v", x.Type)
	}
	if len(x.Shape) > 0 {
		if row, static := (pulse.Fact{Type: x.Type, Shape: x.Shape[1:]}).Static(); static && count(row) > 0 {
			return row, nil
		}
	}
	return nil, badShape("it takes time on the first axis, and steps that are not empty")
}

// composeOnRows is compose for a time-major float32 input, whose steps have the shape row.
func composeOnRows(name string, build func(x *pulse.Wire, row []int) (*pulse.Wire, error)) pulse.Op {
	return compose(name, func(x *pulse.Wire) (*pulse.Wire, error) {
		row, err := rowShape(x)
		if err != nil {
			return nil, err
		}
		return build(x, row)
	})
}

// reshapeRows gives each step of a time-major wire another shape.
func reshapeRows(x *pulse.Wire, row ...int) *pulse.Wire {
	return x.Then(reshape{append([]pulse.Dim{x.Shape[0]}, pulse.Sizes(row...)...)})
}

// constantFor adds values to the graph of x, as float32.
func constantFor(x *pulse.Wire, values []float64, shape ...int) *pulse.Wire {
	return x.Graph().Const(pulse.Floats(narrowed(values), shape...))
}

func narrowed(values []float64) []float32 {
	floats := make([]float32, len(values))
	for i, value := range values {
		floats[i] = float32(value)
	}
	return floats
}

// inOpenRange is false for NaN.
func inOpenRange(value, low, high float64) bool { return value > low && value < high }

func unknownVariant[T any](what, name string, variants map[string]T) error {
	return badParameter("there is no %s %q; there are: %s", what, name, fault.Alternatives(name, slices.Sorted(maps.Keys(variants))))
}
