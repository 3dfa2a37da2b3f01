package offline

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

var errNoSignal = fault.New(fault.NeedsAxis, "every input is fixed, so none is left for the signal")

// loadArrays reads an .npz file, or an .npy file that is in a bare model's own layout. Any other
// .npy file is a time-major signal.
func (s *session) loadArrays() (err error) {
	if len(s.More) > 0 {
		return nil
	}
	kind := cmp.Or(s.Read.Kind, signal.KindOf(s.Input))
	if kind == signal.NPZ && s.Read.Columns != nil {
		return fault.New(fault.BadOption, "--columns chooses among the channels of one signal, and %s holds named arrays; save the signal as a time-major .npy file", s.Input)
	} else if kind == signal.NPZ {
		s.arrays, err = signal.ReadNPZ(s.Input)
	}
	if err != nil || s.file == nil {
		return err
	}
	if s.arrays != nil {
		s.arrays = importer.ByOwnNames(s.file.Inputs(), s.arrays)
	}
	open := s.signalInputs()
	if len(open) != 1 {
		return nil
	}
	in := open[0]
	if kind == signal.NPY && s.Input != "-" && s.Read.Columns == nil {
		// A file that cannot be loaded whole may still stream, or is refused by the reader.
		if x, err := signal.ReadNPY(s.Input); err == nil && s.inOwnLayout(in, x) {
			s.arrays = map[string]*pulse.Tensor{in.Name: x}
		}
	} else if given := sortedNames(s.arrays); len(given) == 1 && !slices.ContainsFunc(s.file.Inputs(), func(v onnx.Port) bool { return v.Name == given[0] }) {
		s.arrays = map[string]*pulse.Tensor{in.Name: s.arrays[given[0]]}
	}
	return nil
}

func (s *session) inOwnLayout(in onnx.Port, x *pulse.Tensor) bool {
	options := s.Load.ONNX
	if in.Shape == nil || (len(options.Carry) > 0 && len(x.Shape) == len(in.Shape)+1) {
		return true
	}
	// The reader of signals would take counts for floats.
	if s.takesFrames() && (len(x.Shape) == len(in.Shape)+1 || x.Type != pulse.Float32 && in.Quantised()) {
		return true
	}
	_, named := options.Axes[in.Name]
	_, symbolic := s.file.TimeAxis(in.Name)
	longer := 0 // a fixed axis may be the one that time runs along
	if !symbolic && (named || options.Window > 0 || len(options.Carry) > 0) {
		longer = 1
	}
	return len(x.Shape) == len(in.Shape) && len(differingAxes(in, x)) <= longer
}

// arraySource gives arrays that were loaded whole, in pieces so that progress shows.
type arraySource struct {
	rows     []*pulse.Tensor
	piece    int
	hertz    float64
	progress func(float64)
}

const arrayPieces = 100

func (s *session) openArrays(arrays map[string]*pulse.Tensor) (source, error) {
	if wanted := stream.RateOf(s.Inputs[0]); s.file != nil && wanted.Known() && s.InputRate.Known() && s.InputRate != wanted {
		return nil, fault.New(fault.BadRate, "%s is at %v Hz and the model takes %v Hz, but arrays in a model's own layout are not resampled; "+
			"run it through the pipeline that `pulse init --rate %[3]v` writes", s.Input, s.InputRate, wanted)
	}
	a := &arraySource{hertz: cmp.Or(stream.RateOf(s.Inputs[0]), s.InputRate).Hertz(), progress: s.Progress}
	given := sortedNames(arrays)
	for i, port := range s.in {
		x := arrays[port.Name]
		if x == nil && len(s.in) == 1 && len(given) == 1 && s.file == nil {
			x = arrays[given[0]]
		} else if x == nil {
			return nil, fault.New(fault.InputShape, "%s has no array for input %q; it has: %s", s.Input, port.Name, fault.Alternatives(port.Name, given))
		}
		rows, err := s.arrayRows(i, x)
		if err != nil {
			return nil, fault.Wrap(err, fault.InputShape, "%s: array %q", s.Input, port.Name)
		}
		a.rows = append(a.rows, rows)
		if lead := int64(a.rows[0].Shape[0]); int64(rows.Shape[0])*port.Per != lead*port.Rows {
			return nil, fault.New(fault.InputLength, "%s: input %q has %d steps and %q has %d, but the model takes %d for every %d",
				s.Input, port.Name, rows.Shape[0], s.in[0].Name, lead, port.Rows, port.Per)
		}
	}
	return a, nil
}

// arrayRows returns the time-major rows of an input. A bare model takes its arrays as they are.
func (s *session) arrayRows(input int, x *pulse.Tensor) (*pulse.Tensor, error) {
	port := s.in[input]
	if s.file == nil && port.Type == pulse.Float32 && len(x.Shape) > 0 {
		return s.convertArray(input, x)
	}
	if len(x.Shape) != len(port.Row)+1 || !slices.Equal(slices.Delete(slices.Clone(x.Shape), port.Axis, port.Axis+1), port.Row) {
		return nil, fault.New(fault.InputShape, "its shape is %s, and the model takes %s", feed.ShapeText(x.Shape, -1), feed.ShapeText(port.Row, port.Axis))
	}
	if s.Inputs[input].NonFinite != stream.NaNIsMissing && slices.ContainsFunc(x.Floats, convert.NonFinite) {
		s.Warn(fmt.Sprintf("%s: array %q has NaN or infinite values, which may stay in the model's state", s.Input, port.Name))
	}
	rows, err := cast(feed.TimeMajor(x, port.Axis), port.Type)
	if err != nil {
		return nil, err
	}
	return rows, s.checkCounts(port.Name, rows)
}

// convertArray treats a pipeline's array as any other time-major signal.
func (s *session) convertArray(input int, x *pulse.Tensor) (*pulse.Tensor, error) {
	port, channels := s.in[input], (&pulse.Tensor{Shape: x.Shape[1:]}).Len()
	// More channels than frames mean that time is not in front.
	mixes := s.Inputs[input].Audio && port.Width() == 1 && len(x.Shape) == 2 && channels > 0 && channels <= x.Shape[0]
	if !mixes && (channels != port.Width() || len(x.Shape) > 2 && !slices.Equal(squeezed(x.Shape[1:]), squeezed(port.Row))) {
		return nil, fault.New(fault.InputShape, "its shape is %s, and the pipeline takes %s", feed.ShapeText(x.Shape, -1), feed.ShapeText(port.Row, 0))
	}
	var rate signal.Rate
	if input == 0 {
		rate = s.InputRate
	}
	converter, err := s.converter(input, rate, channels)
	if err != nil {
		return nil, err
	}
	floats, _ := cast(x, pulse.Float32)
	samples, err := converter.Append(nil, slices.Clone(floats.Floats))
	if err == nil {
		samples, err = converter.Flush(samples)
	}
	return rowsOf(samples, port), s.withRemedy(input, err)
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
}

func rowsOf(samples []float32, port pulse.Port) *pulse.Tensor {
	return &pulse.Tensor{Type: pulse.Float32, Shape: slices.Concat([]int{len(samples) / port.Width()}, port.Row), Floats: samples}
}

// cast gives x another element type, and refuses values that an integer or bool cannot hold.
func cast(x *pulse.Tensor, to pulse.DType) (*pulse.Tensor, error) {
	if x.Type == to {
		return x, nil
	}
	result := &pulse.Tensor{Type: to, Shape: x.Shape}
	if to == pulse.Float32 {
		for _, v := range x.Ints {
			result.Floats = append(result.Floats, float32(v))
		}
		return result, nil
	}
	result.Ints = x.Ints
	for _, v := range x.Floats {
		if float64(v) != math.Trunc(float64(v)) || math.Abs(float64(v)) >= 1<<63 {
			return nil, fault.New(fault.InputShape, "it holds %v, and the model takes %v", v, to)
		}
		result.Ints = append(result.Ints, int64(v))
	}
	for _, v := range result.Ints {
		if (to == pulse.Bool && v != 0 && v != 1) || (to == pulse.Int32 && v != int64(int32(v))) {
			return nil, fault.New(fault.InputShape, "it holds %d, and the model takes %v", v, to)
		}
	}
	return result, nil
}

func (a *arraySource) next() ([]*pulse.Tensor, error) {
	a.progress(float64(a.piece) / arrayPieces)
	if a.piece == arrayPieces {
		return nil, errEnd
	}
	var pieces []*pulse.Tensor
	for _, x := range a.rows {
		rowAt := func(piece int) int { return int(int64(x.Shape[0]) * int64(piece) / arrayPieces) }
		from, to := rowAt(a.piece), rowAt(a.piece+1)
		piece := &pulse.Tensor{Type: x.Type, Shape: slices.Concat([]int{to - from}, x.Shape[1:])}
		if width := (&pulse.Tensor{Shape: x.Shape[1:]}).Len(); x.Type == pulse.Float32 {
			piece.Floats = x.Floats[from*width : to*width]
		} else {
			piece.Ints = x.Ints[from*width : to*width]
		}
		pieces = append(pieces, piece)
	}
	a.piece++
	return pieces, nil
}

func (a *arraySource) rate() float64 { return a.hertz }

func (a *arraySource) close() {}
