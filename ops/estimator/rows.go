// Package estimator holds the operators of classical machine learning that are no products: decision
// trees, the last steps of a support vector machine, and look-up tables. Each works on the last axis
// of its input, a row of features or scores, so it streams with time on any other.
//
// It is an inner package: its names may change in any release.
package estimator

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// onRows is embedded by the ops that take float32 rows.
type onRows struct{}

func (onRows) IndependentAlong(in []pulse.Fact, _, axis int) bool { return axis != len(in[0].Shape)-1 }

// rowWidth returns the size of the last axis of an op's one input.
func rowWidth(t *pulse.Typing) (int, error) {
	if len(t.In) != 1 || t.In[0].Type != pulse.Float32 || len(t.In[0].Shape) == 0 {
		return 0, fault.New(fault.BadType, "it takes one input, with rows of float32")
	}
	width, fixed := t.In[0].Shape[len(t.In[0].Shape)-1].Int()
	if !fixed || width < 1 {
		return 0, fault.New(fault.BadShape, "it takes a fixed number of values along the last axis; time belongs on the first")
	}
	return width, nil
}

func requireWidth(t *pulse.Typing, want int) error {
	width, err := rowWidth(t)
	if err == nil && width != want {
		return fault.New(fault.BadShape, "it takes rows of %d values, and has %d", want, width)
	}
	return err
}

// rowsOf returns the fact of an output that has a row of so many values for each of the input's.
func rowsOf(t *pulse.Typing, kind pulse.DType, width int) pulse.Fact {
	shape := slices.Clone(t.In[0].Shape)
	shape[len(shape)-1] = pulse.Size(width)
	return pulse.Fact{Type: kind, Shape: shape}
}

// workOf returns the work of an op for all the rows of a constant input, and 0 for any other.
func workOf(t *pulse.Typing, perRow int) float64 {
	if x := t.In[0].Value; x != nil {
		return float64(x.Len()/widthOf(x)) * float64(perRow)
	}
	return 0
}

func widthOf(x *pulse.Tensor) int { return x.Shape[len(x.Shape)-1] }

func rowAt(x *pulse.Tensor, row int) []float32 {
	width := widthOf(x)
	return x.Floats[row*width:][:width]
}

// digest stands for an op's tables in its text, by which graphs are hashed and equal nodes found.
func digest(tables ...[]byte) string {
	hash := sha256.New()
	for _, table := range tables {
		hash.Write(table)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

func malformed(format string, args ...any) error { return fault.New(fault.Malformed, format, args...) }
