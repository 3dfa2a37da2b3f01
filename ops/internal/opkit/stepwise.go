package opkit

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/pulse"
)

// Stepwise is a Stepper on time-major inputs, made by a composite that has checked them.
type Stepwise struct {
	OpName string
	// Parameters is everything that the step depends on, since graphs are hashed by their text.
	Parameters any
	// Row is the fact of the output, without its time axis.
	Row pulse.Fact
	// StateLen counts the int64 values, zeros at first, that the step keeps in c.State[0].
	StateLen int
	Compute  func(c *pulse.Call)
	// Reference, if set, stands in for a step that uses the kernels when a whole sequence is evaluated.
	Reference func(c *pulse.Call)
	// FixedPoint is set if it takes floats but computes in integers, so that its results are the same everywhere.
	FixedPoint bool
}

// InFixedPoint reports whether FixedPoint is set.
func (s *Stepwise) InFixedPoint() bool { return s.FixedPoint }

func (s *Stepwise) Name() string   { return s.OpName }
func (s *Stepwise) String() string { return fmt.Sprintf("%s%+v", s.OpName, s.Parameters) }

func (s *Stepwise) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	out := s.Row
	out.Shape = append([]pulse.Dim{t.In[0].Shape[0]}, out.Shape...)
	return []pulse.Fact{out}, nil
}

func (s *Stepwise) State([]pulse.Fact) []*pulse.Tensor {
	if s.StateLen == 0 {
		return nil
	}
	return []*pulse.Tensor{pulse.NewTensor(pulse.Int64, s.StateLen)}
}

func (s *Stepwise) Step(c *pulse.Call) error {
	s.Compute(c)
	return nil
}

func (s *Stepwise) Eval(c *pulse.Call) error {
	step := s.Compute
	if s.Reference != nil {
		step = s.Reference
	}
	wholes := append([]*pulse.Tensor{c.Out[0]}, c.In...)
	rows := make([]*pulse.Tensor, len(wholes))
	for i, x := range wholes {
		rows[i] = &pulse.Tensor{Type: x.Type, Shape: ReplaceAxis(x.Shape, 0, 1)}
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

// LoadFloat reads a float64 from the state of a step.
func LoadFloat(bits int64) float64 { return math.Float64frombits(uint64(bits)) }

// StoreFloat is the inverse of loadFloat. It flushes what no float32 could show, so that decaying state never turns denormal.
func StoreFloat(value float64) int64 {
	if math.Abs(value) < 1e-60 {
		return 0
	}
	return int64(math.Float64bits(value))
}
