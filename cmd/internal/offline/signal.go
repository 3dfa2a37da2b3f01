package offline

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

const readSamples = 16 << 10

// signalSource reads a file piece by piece, and converts it as the model's inputs declare.
type signalSource struct {
	session *session
	reader  *signal.Reader
	release func()
	inlets  []inlet
	buffer  []float32
	frames  int64
	warned  int
	ended   bool
	// metEmpty says that the user has heard of empty cells.
	metEmpty bool
}

// An inlet takes one input's channels from the file's frames.
type inlet struct {
	// channels are places in a frame, or nil for all of it.
	channels     []int
	converter    *convert.Converter
	picked, rows []float32
}

// openSignal starts to read the input. The source needs connecting to the model.
func (s *session) openSignal(ctx context.Context, columns []string) (_ *signalSource, err error) {
	source := &signalSource{session: s}
	source.reader, source.release, err = s.openReader(ctx, s.readOptions(columns))
	if err != nil {
		source.release()
		return nil, err
	}
	return source, nil
}

// withRemedy adds to a refusal of the scale what only a file's user can do.
func (s *session) withRemedy(input int, err error) error {
	if !errors.Is(err, fault.BadScale) {
		return err
	}
	return fault.New(fault.BadScale, "%s; a 16-bit WAV file is scaled as it is read, and a model that takes unscaled values needs --override %s.audio=false", fault.Text(err), s.in[input].Name)
}

func (r *signalSource) name() string {
	if r.session.Input == "-" {
		return "standard input"
	}
	return r.session.Input
}

// connect shares the file's channels among the inputs. Several inputs need CSV columns of their own.
func (r *signalSource) connect() error {
	s, first := r.session, 0
	if r.reader.Kind == signal.Raw && !s.InputRate.Known() {
		if err := convert.CheckAssumedRate(s.Read.Format, stream.RateOf(s.Inputs[0])); err != nil {
			return err
		}
	}
	chosen, err := ChosenChannels(r.reader, s.Read.Columns)
	if err != nil {
		return err
	}
	for i := range s.in {
		if len(s.in) > 1 {
			count := len(s.Columns[i])
			if count == 0 || r.reader.Names == nil || first+count > r.reader.Channels {
				otherwise := "fix the others with --set"
				if s.file == nil {
					otherwise = "a CSV file that has the `columns` of each"
				} else if flags := importer.CarryFlags(s.file.LikelyCarry()); flags != "" && len(s.Load.ONNX.Carry) == 0 {
					otherwise = "pair its state, most likely with " + flags
				}
				return fault.New(fault.InputShape, "it holds one signal, and the model has the inputs %s; give a file for each, an .npz file with an array for each, or %s",
					strings.Join(names(s.in), ", "), otherwise)
			}
			for chosen = nil; len(chosen) < count; first++ {
				chosen = append(chosen, first)
			}
		}
		// Mixing down would take an array of [channels, T] for a few frames of many channels.
		if steps := r.reader.Frames; r.reader.Kind == signal.NPY && chosen == nil && steps > 0 && int64(r.reader.Channels) > steps && r.reader.Channels != s.in[i].Width() {
			return fault.New(fault.InputShape, "it has %d values in each step and a length of %d, and the model's input takes %d in each; put time on the array's first axis",
				r.reader.Channels, steps, s.in[i].Width())
		}
		converter, err := s.converter(i, cmp.Or(s.InputRate, signal.RateNear(r.reader.Rate)), cmp.Or(len(chosen), r.reader.Channels))
		if err != nil && r.reader.Kind == signal.CSV && fault.CodeOf(err, "") == fault.BadChannels {
			return fault.New(fault.BadChannels, "%s; its columns are %s: choose among them with --columns", fault.Text(err), strings.Join(r.reader.Names, ", "))
		} else if err != nil {
			return err
		}
		r.inlets = append(r.inlets, inlet{channels: chosen, converter: converter})
	}
	r.buffer = make([]float32, max(readSamples, r.reader.Channels))
	return nil
}

// converter turns frames at a rate, which may be unknown, into the rows of an input.
func (s *session) converter(input int, rate signal.Rate, channels int) (*convert.Converter, error) {
	to := stream.TargetOf(s.Inputs[input], s.in[input].Width())
	converter, err := convert.New(convert.Source{Rate: rate, Channels: channels}, to)
	if fault.CodeOf(err, "") == fault.BadRate {
		err = fault.Wrap(err, fault.BadRate, "its rate is %v Hz, unless --input-rate says otherwise, and the model takes %v Hz", rate, to.Rate)
	}
	return converter, err
}

func (r *signalSource) next() ([]*pulse.Tensor, error) {
	if r.ended {
		return nil, errEnd
	}
	n, err := r.reader.Read(r.buffer)
	r.passWarnings()
	r.ended = err == io.EOF || r.session.cutOff(err) //nolint:errorlint // Only a bare EOF is a clean end.
	if err != nil && !r.ended {
		return nil, err
	}
	r.session.Progress(r.reader.Progress())
	pieces := make([]*pulse.Tensor, len(r.inlets))
	for i := range r.inlets {
		pieces[i], err = r.convert(i, r.buffer[:n])
		if err != nil {
			return nil, err
		}
	}
	r.frames += int64(n / r.reader.Channels)
	return pieces, nil
}

func (r *signalSource) passWarnings() {
	for _, warning := range r.reader.Warnings()[r.warned:] {
		r.session.Warn(warning)
		r.warned++
	}
}

func (r *signalSource) convert(input int, frames []float32) (_ *pulse.Tensor, err error) {
	in, port := &r.inlets[input], r.session.in[input]
	if in.channels != nil {
		in.picked = AppendChannels(in.picked[:0], frames, r.reader.Channels, in.channels)
		frames = in.picked
	}
	if !r.metEmpty && r.reader.Names != nil && r.session.Inputs[input].NonFinite != stream.NaNIsMissing && slices.ContainsFunc(frames, signal.IsEmpty) {
		r.metEmpty = true
		r.session.Warn(r.name() + ": some values are empty; each channel's nearest one stands in for them")
	}
	if r.ended {
		in.rows, err = in.converter.Flush(in.rows[:0])
	} else {
		in.rows, err = in.converter.Append(in.rows[:0], frames)
	}
	if err != nil {
		bad := max(slices.IndexFunc(frames, in.converter.Refuses), 0) / cmp.Or(len(in.channels), r.reader.Channels)
		return nil, fault.Wrap(r.session.withRemedy(input, err), fault.InputShape, "%s, step %d", r.name(), r.frames+int64(bad))
	}
	rows, err := cast(rowsOf(in.rows, port), port.Type)
	return rows, fault.Wrap(err, fault.InputShape, "%s", r.name())
}

func (r *signalSource) rate() float64 {
	return cmp.Or(stream.RateOf(r.session.Inputs[0]).Hertz(), r.session.InputRate.Hertz(), r.reader.Rate)
}

func (r *signalSource) close() {
	r.reader.Close()
	r.release()
}
