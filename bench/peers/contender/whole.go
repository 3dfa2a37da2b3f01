package main

import (
	"cmp"
	"time"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

// A recording is a stream, with all that it has put out since it was last played.
type recording struct {
	stream  *pulse.Stream
	outputs [][]float32
}

func (c *contender) newRecording() *recording {
	r := &recording{outputs: make([][]float32, len(c.pipeline.Model.Outputs()))}
	r.stream = c.pipeline.Model.Open(func(out pulse.Output) { r.outputs[out.Port] = append(r.outputs[out.Port], out.Floats...) })
	return r
}

// play runs the whole signal from a fresh state to its flush, in pulses of so many rows of the first input.
func (r *recording) play(inputs []*pulse.Tensor, pulseRows int) error {
	r.stream.Reset()
	for i := range r.outputs {
		r.outputs[i] = r.outputs[i][:0]
	}
	length := inputs[0].Shape[0]
	for from := 0; from < length; from += pulseRows {
		for i, x := range inputs {
			at := func(row int) int { return int(int64(min(row, length))*int64(x.Shape[0])/int64(length)) * x.Shape[1] }
			if err := r.stream.WriteInput(i, x.Floats[at(from):at(from+pulseRows)]); err != nil {
				return err
			}
		}
	}
	return r.stream.Flush()
}

// saveOutputs streams the signal, by default a hop at a time, and saves the outputs time-major.
func (c *contender) saveOutputs(path string, pulseRows int) error {
	r := c.newRecording()
	if err := r.play(c.signal, cmp.Or(pulseRows, c.pipeline.Model.Hop())); err != nil {
		return err
	}
	arrays := map[string]*pulse.Tensor{}
	for i, port := range c.pipeline.Model.Outputs() {
		if port.Type == pulse.Float32 {
			arrays[port.Name] = pulse.Floats(r.outputs[i], len(r.outputs[i])/port.Width(), port.Width())
		}
	}
	return signal.WriteNPZ(path, arrays)
}

// timeWhole times the signal as one pulse, with the reset before it and the flush after.
func (c *contender) timeWhole(duration time.Duration) (t timing, err error) {
	r := c.newRecording()
	t = timeCalls(duration, func() { err = cmp.Or(err, r.play(c.signal, c.signal[0].Shape[0])) })
	return t, err
}
