package stream

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

// This file gives a stream its results in the form that it accepts.

// acceptState is saved as it stands, so its exported fields' names are part of the snapshot format.
type acceptState struct {
	// Text is the form in force. Once Stated by a message, it outlasts a failure, as an input's format does.
	Text   string
	Stated bool
	// Settled says that a message has been given the form, and Used that the stream has had rows in it.
	Settled, Used bool
	// Encoders holds each output's state, and only in a saved stream.
	Encoders [][]byte

	built   string // the text that outlets were made from
	outlets []outlet
}

// An outlet is one output of a stream that states what it accepts.
type outlet struct {
	encoder       *convert.Encoder // nil if the rows leave as they come
	format, shape string
}

// describeOutlets finds each output's rate, and which are sound.
func (s *setup) describeOutlets() error {
	ports := s.model.Outputs()
	if len(s.Outputs) > 0 && len(s.Outputs) != len(ports) {
		return fault.New(fault.BadOption, "%d outputs are declared, and the model has %d", len(s.Outputs), len(ports))
	}
	declared := slices.ContainsFunc(s.Outputs, isAudio)
	s.outlets = make([]convert.Outlet, len(ports))
	for i, port := range ports {
		if port.Type == pulse.Events {
			continue
		}
		out := &s.outlets[i]
		out.Width = port.Width()
		if port.Per > 0 {
			out.Rate = s.inputs[0].rate().Times(port.Rows, port.Per)
		}
		out.Audio = port.Type == pulse.Float32 && (declared && s.Outputs[i].Audio || !declared && out.Rate.Hertz() >= signal.LowestSoundRate)
	}
	_, err := s.openOutlets(s.Accept, &s.Limits)
	return err
}

// openOutlets returns nil for no text, which leaves every output as it is.
func (s *setup) openOutlets(text string, limits *Limits) ([]outlet, error) {
	if text == "" {
		return nil, nil
	}
	accept, err := s.parseAccept(text, limits)
	if err != nil {
		return nil, err
	}
	encoders, err := convert.NewEncoders(accept, s.outlets)
	if err != nil {
		return nil, err
	}
	outlets := make([]outlet, len(encoders))
	for i, encoder := range encoders {
		form, shape := signal.Accept{JSON: accept.JSON}, s.outputs[i].shape
		if s.outlets[i].Audio {
			form = encoder.Form()
			form.Rows = 0
			if form.Channels != s.outlets[i].Width {
				shape = strconv.Itoa(form.Channels)
			}
		}
		outlets[i] = outlet{encoder, form.String(), shape}
	}
	return outlets, nil
}

// parseAccept holds a form to the limits that an input's format has.
func (s *setup) parseAccept(text string, limits *Limits) (signal.Accept, error) {
	accept, err := signal.ParseAccept(text)
	for _, out := range s.outlets {
		switch rate, own := float64(accept.Rate), out.Rate.Hertz(); {
		case err != nil || !out.Audio:
		case accept.Channels > max(limits.Channels, out.Width):
			err = fault.New(fault.BadChannels, "results are asked for in %d channels, and the limit is %d", accept.Channels, max(limits.Channels, out.Width))
		case accept.Rate > limits.Rate && rate > own:
			err = fault.New(fault.BadRate, "results are asked for at %d Hz, and the limit is %d", accept.Rate, limits.Rate)
		case own > 0 && rate > own*maxUpsampling:
			err = fault.New(fault.BadRate, "results are asked for at %d Hz, over %d times the output's %v", accept.Rate, maxUpsampling, out.Rate)
		}
	}
	return accept, err
}

// negotiate takes a message's Pulse-Accept, if it has one, or else gives a new stream the default.
func (r *runner) negotiate(s *session, text string) error {
	a := &s.Accepted
	a.Used = a.Used && s.Open
	switch {
	case text == "" && !a.Stated && (!s.Open || !a.Settled):
		a.Text = r.Accept
	case text != "" && text != a.Text && !sameAccept(text, a.Text):
		r.run() // Rows that are staged count as given.
		before, fixed := cmp.Or(a.Text, string(signal.F32LE)), s.Open && (a.Stated || a.Used)
		a.Text, a.Stated = text, true
		if _, err := signal.ParseAccept(text); err == nil && fixed {
			return fault.New(fault.FormatChanged, "the accepted format changed from %s to %s within a stream; state it in the first message, or send Pulse-Start", before, text)
		}
	case text != "":
		a.Stated = true
	}
	a.Settled = true
	if a.built == a.Text {
		return nil
	}
	outlets, err := r.openOutlets(a.Text, &r.Limits)
	if err == nil {
		a.outlets, a.built = outlets, a.Text
	}
	return err
}

func sameAccept(text, other string) bool {
	a, errA := signal.ParseAccept(text)
	b, errB := signal.ParseAccept(cmp.Or(other, string(signal.F32LE)))
	return errA == nil && errB == nil && a == b
}

// encoder returns nil for an output whose rows leave as they come.
func (s *session) encoder(output int) *convert.Encoder {
	if s.Accepted.outlets == nil {
		return nil
	}
	return s.Accepted.outlets[output].encoder
}

// emitRows sends rows of an output, which are in the form that the stream accepts.
func (r *runner) emitRows(s *session, output int, rows convert.Packet) {
	port := &r.outputs[output]
	result := Result{Stream: s.ID, Output: port.name, Step: rows.Step, Clock: s.Clock, Rows: rows.Rows, Shape: port.shape, Data: rows.Data}
	if outlets := s.Accepted.outlets; outlets != nil {
		result.Format, result.Shape = outlets[output].format, outlets[output].shape
	}
	s.dateRows(&result, output)
	s.Total += int64(rows.Rows)
	r.emit(r.cause, result)
}

// drainOutlets sends the rows that do not fill a packet, as the model's steps end. Rows from a state that
// was lost are dropped, since readers may have had them.
func (r *runner) drainOutlets(s *session) {
	lost := s.Interrupted || s.anyInlet(func(in *inlet) bool { return in.Unsure && !in.Ended })
	for i, out := range s.Accepted.outlets {
		switch {
		case out.encoder == nil:
		case lost:
			out.encoder.Reset()
		default:
			out.encoder.Flush(func(rows convert.Packet) { r.emitRows(s, i, rows) })
		}
	}
}

// saveOutlets returns the state to be saved. A stream that is not open has drained its encoders, and one
// that has only had input refused may have none yet.
func (s *session) saveOutlets() (saved acceptState, err error) {
	a := &s.Accepted
	saved = acceptState{Text: a.Text, Stated: a.Stated, Settled: a.Settled, Used: a.Used}
	for i := 0; s.Open && a.built == a.Text && i < len(a.outlets) && err == nil; i++ {
		var state []byte
		if encoder := a.outlets[i].encoder; encoder != nil {
			state, err = encoder.Snapshot(nil)
		}
		saved.Encoders = append(saved.Encoders, state)
	}
	return saved, err
}

// resumeOutlets continues the encoders. If they no longer fit, as when another output has been declared
// sound, the stream starts again.
func (s *session) resumeOutlets() {
	a := &s.Accepted
	states := a.Encoders
	a.Encoders = nil
	if len(states) == 0 {
		return
	}
	outlets, err := s.setup.openOutlets(a.Text, &noLimits)
	fits := err == nil && len(outlets) == len(states)
	for i := 0; fits && i < len(outlets); i++ {
		encoder := outlets[i].encoder
		fits = encoder == nil && len(states[i]) == 0 || encoder != nil && encoder.Restore(states[i]) == nil
	}
	if !fits {
		s.interrupt(causeModel)
		return
	}
	a.outlets, a.built = outlets, a.Text
}

// prepareOutlets is prepare for the resamplers of a stream's results.
func (s *loop) prepareOutlets(e *entry, text string) {
	if text == "" || text == e.accept || e.preparing > len(s.inputs) {
		return
	}
	accept, err := s.parseAccept(text, &s.Limits)
	if err != nil {
		return
	}
	e.accept = text
	if !convert.EncodersPrepared(accept, s.outlets) {
		s.compileAside(e, func() { _, _ = convert.NewEncoders(accept, s.outlets) }) // The stream meets any error again.
	}
}
