// Package streamtest streams whole tensors through a model, and compares results.
package streamtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// Tensors are inputs or outputs by name, in the model's own layout.
type Tensors = map[string]*pulse.Tensor

// Random returns a float32 tensor of normal values, times scale.
func Random(r *rand.Rand, scale float64, shape ...int) *pulse.Tensor {
	x := pulse.NewTensor(pulse.Float32, shape...)
	for i := range x.Floats {
		x.Floats[i] = float32(scale * r.NormFloat64())
	}
	return x
}

// swap exchanges the first two axes of [a][b][inner].
func swap[T any](values []T, a, b int) []T {
	var out []T
	for i := 0; len(values) > 0 && i < a*b; i++ {
		inner := len(values) / (a * b)
		out = append(out, values[(i%a*b+i/a)*inner:][:inner]...)
	}
	return out
}

func before(p pulse.Port) int { return (&pulse.Tensor{Shape: p.Row[:max(p.Axis, 0)]}).Len() }

// A Recorder feeds a stream from whole inputs, and collects its outputs.
type Recorder struct {
	*pulse.Stream
	// Fed counts the rows written of each input, and Rows those received of each output.
	Fed, Rows []int

	model           *pulse.Model
	inputs, outputs []*pulse.Tensor // time-major
	lengths         []int
	disorder        error
}

// Open returns a recorder on a new stream.
func Open(model *pulse.Model, inputs Tensors) *Recorder {
	r := &Recorder{model: model, Fed: make([]int, len(model.Inputs())), Rows: make([]int, len(model.Outputs()))}
	for _, p := range model.Inputs() {
		x := inputs[p.Name]
		length := x.Shape[p.Axis]
		r.inputs = append(r.inputs, &pulse.Tensor{Floats: swap(x.Floats, before(p), length), Ints: swap(x.Ints, before(p), length)})
		r.lengths = append(r.lengths, length)
	}
	for range model.Outputs() {
		r.outputs = append(r.outputs, &pulse.Tensor{})
	}
	r.Reopen()
	return r
}

// Reopen goes on with a new stream, as for a restore.
func (r *Recorder) Reopen() {
	r.Stream = r.model.Open(func(out pulse.Output) {
		if out.Rows > 0 && out.Step != int64(r.Rows[out.Port]) {
			r.disorder = fmt.Errorf("output %d went on at step %d after %d rows", out.Port, out.Step, r.Rows[out.Port])
		}
		y := r.outputs[out.Port]
		y.Floats, y.Ints, r.Rows[out.Port] = append(y.Floats, out.Floats...), append(y.Ints, out.Ints...), r.Rows[out.Port]+out.Rows
	})
}

// Rewind resets the stream, and starts the inputs and the record again.
func (r *Recorder) Rewind() {
	r.Reset()
	clear(r.Fed)
	clear(r.Rows)
	for i := range r.outputs {
		r.outputs[i] = &pulse.Tensor{}
	}
}

// Left returns the rows of the first input that are not written yet.
func (r *Recorder) Left() int { return r.lengths[0] - r.Fed[0] }

// Feed writes up to n more rows of the first input, and the other inputs in proportion.
// With a batch, it adds the rows to that.
func (r *Recorder) Feed(n int, batch *pulse.Batch) (err error) {
	target := r.Fed[0] + min(n, r.Left())
	for i, p := range r.model.Inputs() {
		end := r.lengths[i]
		if target < r.lengths[0] {
			end = min(end, int(int64(target)*p.Rows/p.Per))
		}
		switch from, to := r.Fed[i]*p.Width(), end*p.Width(); {
		case p.Type != pulse.Float32:
			err = r.WriteInts(i, r.inputs[i].Ints[from:to])
		case batch != nil:
			err = batch.Add(r.Stream, i, r.inputs[i].Floats[from:to])
		default:
			err = r.WriteInput(i, r.inputs[i].Floats[from:to])
		}
		r.Fed[i] = end
		if err != nil {
			return err
		}
	}
	return nil
}

// Finish feeds what is left in pulses of the given size, flushes, and returns all the outputs.
func (r *Recorder) Finish(pulseSize int) (Tensors, error) {
	for r.Left() > 0 {
		if err := r.Feed(pulseSize, nil); err != nil {
			return nil, err
		}
	}
	if err := r.Flush(); err != nil {
		return nil, err
	}
	results := Tensors{}
	for i, p := range r.model.Outputs() {
		y := &pulse.Tensor{Type: p.Type, Shape: p.Row, Floats: swap(r.outputs[i].Floats, r.Rows[i], before(p)), Ints: swap(r.outputs[i].Ints, r.Rows[i], before(p))}
		if p.Axis >= 0 || r.Rows[i] != 1 {
			y.Shape = slices.Insert(p.Row, max(p.Axis, 0), r.Rows[i])
		}
		results[p.Name] = y
	}
	return results, r.disorder
}

// Run streams whole inputs in pulses of the given size.
func Run(model *pulse.Model, inputs Tensors, pulseSize int) (Tensors, error) {
	return Open(model, inputs).Finish(pulseSize)
}

// Close returns an error unless got has the shapes of want, and its worst element is within the
// project's tolerance.
func Close(want, got Tensors) error { return compare(want, got, 1e-4) }

// Identical is Close with no tolerance.
func Identical(want, got Tensors) error { return compare(want, got, 0) }

func compare(want, got Tensors, tolerance float64) error {
	for name, x := range want {
		y := got[name]
		if y == nil || x.Type != y.Type || !slices.Equal(x.Shape, y.Shape) || !slices.Equal(x.Ints, y.Ints) {
			return fmt.Errorf("%s is %v, and should be %v", name, y, x)
		}
		largest := 1.0
		for _, value := range x.Floats {
			if size := math.Abs(float64(value)); size <= math.MaxFloat32 {
				largest = max(largest, size)
			}
		}
		for i, value := range x.Floats {
			a, b := float64(value), float64(y.Floats[i])
			if agree := a == b || (math.IsNaN(a) && math.IsNaN(b)) || math.Abs(a-b) <= tolerance*largest; !agree {
				return fmt.Errorf("element %d of %s %v is %g, and should be %g", i, name, x.Shape, b, a)
			}
		}
	}
	return nil
}
