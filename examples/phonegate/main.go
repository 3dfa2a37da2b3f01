// Command phonegate copies 8 kHz mu-law from standard input to standard output, and keeps only the
// speech. It downloads Silero's voice detector on first use.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"math"
	"os"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	rate = 8000
	// An event comes once it is certain, which is after its time. So the line is held back a second.
	delay = rate
)

func main() {
	if err := keepSpeech(os.Stdout, os.Stdin); err != nil {
		log.Fatal(err)
	}
}

func keepSpeech(out io.Writer, line io.Reader) error {
	p, err := pipeline.Load(context.Background(), "silero-vad-8k", pipeline.Options{})
	if err != nil {
		return err
	}
	g := &gate{out: out}
	detector, err := p.Open(signal.Format{Encoding: signal.MuLaw, Rate: rate}, g.receive)
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.MultiWriter(detector, g), line); err != nil {
		return err
	}
	return errors.Join(detector.Flush(), g.release(len(g.held)))
}

// A gate opens and shuts at the samples that the detector names. A sample is one byte.
type gate struct {
	out  io.Writer
	held []byte
	// position is that of held[0] in the line, and changes are those at which the gate will move.
	position int64
	changes  []int64
	open     bool
}

func (g *gate) receive(out pulse.Output) {
	if out.Event.Kind == "start" || out.Event.Kind == "end" {
		g.changes = append(g.changes, int64(math.Round(out.Event.Time*rate)))
	}
}

func (g *gate) Write(samples []byte) (int, error) {
	g.held = append(g.held, samples...)
	return len(samples), g.release(max(len(g.held)-delay, 0))
}

func (g *gate) release(count int) error {
	var speech []byte
	for _, sample := range g.held[:count] {
		for len(g.changes) > 0 && g.changes[0] <= g.position {
			g.open, g.changes = !g.open, g.changes[1:]
		}
		g.position++
		if g.open {
			speech = append(speech, sample)
		}
	}
	g.held = g.held[count:]
	_, err := g.out.Write(speech)
	return err
}
