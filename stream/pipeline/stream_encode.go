package pipeline

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

// An encoding turns a Stream's outputs into packets. The zero value leaves them as they are.
type encoding struct {
	form     signal.Accept
	encoders []*convert.Encoder // per output; nil for one that stays as it is
	senders  []func(convert.Packet)
}

// Encode sends sound as packets, in place of its rows. The form is that of the header Pulse-Accept, as in
// "mulaw;rate=8000;rows=160". Step counts rows at the packet's own rate, and its data is valid during the call.
// Call it before the first write, and before Restore.
func (s *Stream) Encode(form string, send func(output int, step int64, packet []byte)) error {
	accept, err := signal.ParseAccept(form)
	switch {
	case err != nil:
		return err
	case accept.JSON:
		return fault.New(fault.BadFormat, "a stream gives its rows as floats, and not as JSON; name an encoding, such as s16le")
	case s.unit > 0:
		return fault.New(fault.BadOption, "the stream has begun; reset it before setting its encoding")
	}
	encoders, err := s.pipeline.newEncoders(accept)
	if err != nil {
		return err
	}
	s.encoding = encoding{form: accept, encoders: encoders}
	for i := range encoders {
		s.encoding.senders = append(s.encoding.senders, func(packet convert.Packet) { send(i, packet.Step, packet.Data) })
	}
	return nil
}

func (p *Pipeline) newEncoders(accept signal.Accept) ([]*convert.Encoder, error) {
	count, per := stream.RateOf(p.Inputs[0]).Terms()
	outlets := make([]convert.Outlet, len(p.Outputs))
	for i, port := range p.Model.Outputs() {
		if port.Type == pulse.Float32 {
			outlets[i] = convert.Outlet{Rate: signal.NewRate(count*port.Rows, per*port.Per), Width: port.Width(), Audio: p.Outputs[i].Audio}
		}
	}
	return convert.NewEncoders(accept, outlets)
}

// write reports whether it has taken the rows.
func (e *encoding) write(out pulse.Output) bool {
	if e.encoders == nil || e.encoders[out.Port] == nil {
		return false
	}
	e.encoders[out.Port].Write(out.Floats, e.senders[out.Port])
	return true
}

func (e *encoding) flush() {
	for i, encoder := range e.encoders {
		if encoder != nil {
			encoder.Flush(e.senders[i])
		}
	}
}

func (e *encoding) reset() {
	for _, encoder := range e.encoders {
		if encoder != nil {
			encoder.Reset()
		}
	}
}
