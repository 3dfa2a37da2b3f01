package verify

import (
	"context"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream/signal"
)

// Expected holds what the user's own framework gives for a model's outputs.
type Expected struct {
	path   string
	arrays map[string]*pulse.Tensor // by output
	// Unused names the arrays of the file that belong to no output.
	Unused []string
	// Bound, unless it is 0, is the worst error allowed, whatever the model.
	Bound float64
}

// ReadExpected reads an .npz file with an array for each output, or any signal's file for a model with
// one output. Arrays that np.savez was given no names for are taken in the outputs' order.
func ReadExpected(path string, model *pulse.Model) (*Expected, error) {
	arrays, err := readArrays(path)
	if err != nil {
		return nil, fault.Wrap(err, fault.FileUnreadable, "the expected outputs")
	}
	var outputs []string
	for _, port := range model.Outputs() {
		if port.Type != pulse.Events {
			outputs = append(outputs, port.Name)
		}
	}
	e, given := &Expected{path: path, arrays: map[string]*pulse.Tensor{}}, slices.Sorted(maps.Keys(arrays))
	for i, output := range outputs {
		name := output
		if len(outputs) == 1 && len(given) == 1 {
			name = given[0]
		} else if arrays[name] == nil {
			name = "arr_" + strconv.Itoa(i)
		}
		if x := arrays[name]; x != nil {
			e.arrays[output] = x
			delete(arrays, name)
		}
	}
	e.Unused = slices.Sorted(maps.Keys(arrays))
	if len(e.arrays) == 0 {
		return nil, fault.New(fault.UnknownName, "%s has no array that is named as an output; save an .npz file with arrays for any of: %s", path, fault.Alternatives("", outputs))
	}
	return e, nil
}

func readArrays(path string) (map[string]*pulse.Tensor, error) {
	switch signal.KindOf(path) {
	case signal.NPZ:
		return signal.ReadNPZ(path)
	case signal.NPY:
		x, err := signal.ReadNPY(path)
		return map[string]*pulse.Tensor{"": x}, err
	}
	reader, err := signal.Open(path, signal.ReadOptions{})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var samples []float32
	for buffer := make([]float32, 1024*reader.Channels); err == nil; {
		var n int
		n, err = reader.Read(buffer)
		samples = append(samples, buffer[:n]...)
	}
	if err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return nil, err
	}
	return map[string]*pulse.Tensor{"": pulse.Floats(samples, len(samples)/reader.Channels, reader.Channels)}, nil
}

// Check streams the time-major rows of each input, and judges each output that has an array by the
// rule that suits g.
func (e *Expected) Check(ctx context.Context, g *pulse.Graph, model *pulse.Model, rows []*pulse.Tensor) ([]Agreement, error) {
	streamed, err := run(ctx, model, rows, model.Hop())
	if err != nil {
		return nil, err
	}
	var agreements []Agreement
	origins := lineagesOf(g, lineage{})
	for i, port := range model.Outputs() {
		x, got := e.arrays[port.Name], streamed[i].rows
		if x == nil {
			continue
		}
		own := feed.OwnLayout(got, port.Axis)
		if x.Len() != got.Len() {
			return nil, fault.New(fault.Mismatch, "output %q is %s, and in %s it is %s; check that both had the same input, framed and padded alike",
				port.Name, feed.ShapeText(own.Shape, -1), e.path, feed.ShapeText(x.Shape, -1))
		}
		want, remark := &pulse.Tensor{Type: x.Type, Shape: got.Shape, Floats: x.Floats, Ints: x.Ints}, ""
		if sameSizes(x.Shape, own.Shape) && port.Axis >= 0 {
			want.Shape = own.Shape
			want = feed.TimeMajor(want, port.Axis)
		} else if !sameSizes(x.Shape, got.Shape) {
			remark = "; its array is " + feed.ShapeText(x.Shape, -1) + " and the output " + feed.ShapeText(own.Shape, -1) + ", so the axes may be in another order"
		}
		if (want.Type == pulse.Float32) != (got.Type == pulse.Float32) {
			want, got = asFloats(want), asFloats(got)
		}
		j := judge{rule: origins[i].rule(true), share: leastBound, ofSwing: boundOnExpected}
		if e.Bound > 0 {
			j = judge{rule: Bound, distance: e.Bound}
		}
		agreement, problem := j.compareRows(got, want, "in "+e.path)
		if j.rule == Bound && e.Bound == 0 {
			remark += "; if quantising has cost this much, allow it with --bound"
		}
		if problem != "" {
			return nil, fault.New(fault.Mismatch, "output %q %s%s; it does equal Pulsed's whole-sequence output, so run the same file and input with onnxruntime, or with LiteRT's reference kernels: "+
				"if that gives your values, please report this with the model, and otherwise look at the export and at how the input was prepared",
				port.Name, problem, remark)
		}
		agreement.Output, agreement.Type = port.Name, port.Type
		agreements = append(agreements, agreement)
	}
	return agreements, nil
}

// sameSizes ignores axes of size 1.
func sameSizes(a, b []int) bool {
	isOne := func(size int) bool { return size == 1 }
	return slices.Equal(slices.DeleteFunc(slices.Clone(a), isOne), slices.DeleteFunc(slices.Clone(b), isOne))
}

func asFloats(x *pulse.Tensor) *pulse.Tensor {
	floats := slices.Clone(x.Floats)
	for _, value := range x.Ints {
		floats = append(floats, float32(value))
	}
	return &pulse.Tensor{Type: pulse.Float32, Shape: x.Shape, Floats: floats}
}
