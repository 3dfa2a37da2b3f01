package pipeline

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// A streamInput takes one input of a Stream from bytes to the model's rows.
type streamInput struct {
	inputState
	stream   *Stream
	declared stream.Input
	// format is as the caller gave it.
	format          signal.Format
	name            string
	index           int
	width, channels int
	// unit is its rows in the shortest stretch that is whole rows of every input.
	unit int64

	decoder   *signal.Decoder // nil if the format says JSON
	converter *convert.Converter
	frames    []float32
	json      *signal.JSONDecoder // nil until there is a Layout
	readings  convert.Readings
	refusal   error // the first of the text at hand
}

// inputState is saved as it stands, so its fields' names are part of the snapshot format.
type inputState struct {
	// Begun says that the first write has shown whether the input is JSON.
	Begun, JSON bool
	// Layout is what the first JSON object made of the declared one.
	Layout *signal.JSONLayout
	// Held holds the rows that have yet to run, and Row is the place in the stream of the next to come.
	Held []float32
	Row  int64
	// Shift is the stream's time at which the converter's is 0, in seconds.
	Shift float64
	// Absent says that silence stands in for the input, and Frames counts what it has had, with that silence.
	Absent bool
	Frames int64
}

func (s *Stream) openInputs(formats []signal.Format) (inputs []*streamInput, err error) {
	p, ports := s.pipeline, s.pipeline.Model.Inputs()
	if len(formats) != len(ports) {
		return nil, fault.New(fault.InputShape, "%d formats are given, and %s has %d inputs", len(formats), p.Name, len(ports))
	}
	for i, port := range ports {
		if port.Type != pulse.Float32 {
			return nil, fault.New(fault.InputShape, "input %q of %s does not take floats; open a stream of its Model, and write each input's rows", port.Name, p.Name)
		}
		in := &streamInput{stream: s, declared: p.Inputs[i], format: formats[i], name: port.Name, index: i, width: port.Width(), unit: stream.UnitRows(ports, i)}
		if err := in.open(); err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
	}
	return inputs, nil
}

func (in *streamInput) open() (err error) {
	format, usual := in.format, signal.F32LE
	if in.declared.Audio {
		usual = signal.S16LE
	}
	format.Encoding, format.Channels = cmp.Or(format.Encoding, usual), cmp.Or(format.Channels, in.width)
	in.channels = format.Channels
	if format.Encoding != signal.JSON {
		in.decoder, err = signal.NewDecoder(format)
	}
	if err := cmp.Or(err, convert.CheckAssumedRate(format, stream.RateOf(in.declared))); err != nil {
		return err
	}
	target := stream.TargetOf(in.declared, in.width)
	target.NeedsRate = stream.NeedsRate(in.stream.pipeline.Model, in.declared)
	in.converter, err = convert.New(convert.Source{Rate: signal.RateOf(format), Channels: format.Channels}, target)
	return err
}

func (in *streamInput) reset() {
	if in.decoder != nil {
		_ = in.decoder.SetCarry(nil) // Nothing is always a valid carry.
	}
	in.converter.Reset()
	in.inputState, in.json = inputState{Held: in.Held[:0]}, nil
}

func (in *streamInput) write(data []byte) error {
	if err := in.tellJSON(data); err != nil || len(data) == 0 {
		return err
	}
	if in.JSON {
		return in.writeJSON(data)
	}
	in.frames = in.decoder.Decode(in.frames[:0], data)
	return in.place(timestamp.Time{}, in.frames)
}

// tellJSON keeps JSON from being read as samples. Those may be cut anywhere, so a few bytes prove nothing.
func (in *streamInput) tellJSON(data []byte) error {
	if in.JSON || in.decoder == nil {
		in.Begun, in.JSON = true, true
		return nil
	}
	expected, likeness := signal.MoreSamples, signal.LikenessOf(data)
	if in.format.Encoding != "" {
		expected = signal.StatedSamples
	} else if !in.Begun && len(data) > len("{}") {
		expected = signal.Anything
	}
	switch verdict := signal.Judge(data, likeness, expected); {
	case verdict == signal.AsJSON && likeness == signal.WholeJSON:
		in.JSON = true
	case verdict == signal.BareNumber && !in.declared.Audio:
		return fault.New(fault.FileAmbiguous, "%.40q reads as a number, and could as well be samples; open the stream with signal.JSON, or an encoding such as signal.F32LE", data)
	case verdict == signal.StrayJSON || verdict == signal.AsJSON && likeness == signal.BrokenJSON:
		return fault.New(fault.BadReading, "%.40q looks like JSON, where samples are expected; open a stream with signal.JSON, and write whole values", data)
	}
	in.Begun = in.Begun || len(data) > 0
	return nil
}

func (in *streamInput) writeJSON(text []byte) (err error) {
	decoder, err := in.jsonDecoder(text)
	if err == nil {
		err = decoder.Decode(&in.readings.Readings, text)
	}
	if err != nil {
		return err
	}
	defer in.readings.Release()
	in.refusal = nil
	in.converter.PlaceReadings(in, &in.readings, nil)
	if in.refusal == nil && in.readings.Skipped > 0 {
		return fault.New(fault.BadReading, "%d objects have none of the input's columns, and are left out", in.readings.Skipped)
	}
	return in.refusal
}

// jsonDecoder keeps to the fields that the first object had.
func (in *streamInput) jsonDecoder(text []byte) (*signal.JSONDecoder, error) {
	if in.Layout == nil {
		declared := signal.JSONLayout{Time: in.declared.Time, Width: in.channels}
		if in.declared.Columns != "" {
			declared.Columns = strings.Split(in.declared.Columns, "\n")
		}
		if bytes.IndexByte(text, '{') < 0 {
			if in.json == nil {
				in.json = signal.NewJSONDecoder(declared)
			}
			return in.json, nil
		}
		layout, err := declared.Complete(text)
		if err != nil {
			return nil, err
		}
		in.Layout, in.json = &layout, nil
	}
	if in.json == nil {
		in.json = signal.NewJSONDecoder(*in.Layout)
		in.converter.NameTime(in.Layout.Time)
	}
	return in.json, nil
}

// Place implements convert.ReadingSink.
func (in *streamInput) Place(at timestamp.Time, frames []float32) { in.Refuse(in.place(at, frames)) }

// Refuse implements convert.ReadingSink.
func (in *streamInput) Refuse(err error) { in.refusal = cmp.Or(in.refusal, err) }

// TakesAny implements convert.ReadingSink.
func (in *streamInput) TakesAny() bool { return !in.mayBeAbsent() }

// place overwrites frames. An input that may be absent goes by its count of frames, and not by times.
func (in *streamInput) place(at timestamp.Time, frames []float32) error {
	if in.mayBeAbsent() {
		at = timestamp.Time{}
	}
	err := in.converter.Place(in, at, frames)
	if err == nil {
		in.Frames += int64(len(frames) / in.channels)
	}
	return err
}

func (in *streamInput) checkEnd() error {
	if in.decoder != nil && len(in.decoder.Carry()) > 0 {
		return fault.New(fault.FileTruncated, "the input ends %d bytes into a frame; check its format", len(in.decoder.Carry()))
	}
	if len(in.Held) > 0 && !in.mayBeAbsent() {
		return fault.New(fault.InputLength, "input %q ended with %d rows left over; the inputs' lengths must follow their rates", in.name, len(in.Held)/in.width)
	}
	return nil
}
