// Command customop adds an operator with state, and carries that state across a snapshot.
package main

import (
	"errors"
	"fmt"
	"log"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// peakHold follows each channel of [T, channels] up at once, and down by a factor per step.
type peakHold struct{ decay float32 }

func (p peakHold) Name() string   { return "PeakHold" }
func (p peakHold) String() string { return fmt.Sprintf("PeakHold{%g}", p.decay) }

func (peakHold) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if len(t.In) != 1 || t.In[0].Type != pulse.Float32 || len(t.In[0].Shape) != 2 {
		return nil, errors.New("it takes one float32 input of [T, channels]")
	}
	return []pulse.Fact{{Type: pulse.Float32, Shape: t.In[0].Shape}}, nil
}

// Eval is the definition, on the whole signal.
func (p peakHold) Eval(c *pulse.Call) error {
	channels, out := c.In[0].Shape[1], c.Out[0].Floats
	for i, value := range c.In[0].Floats {
		out[i] = max(value, 0)
		if i >= channels {
			out[i] = max(value, p.decay*out[i-channels])
		}
	}
	return nil
}

// State declares what a stream must remember. The engine stores, resets and snapshots it.
func (peakHold) State(in []pulse.Fact) []*pulse.Tensor {
	row, _ := in[0].Static()
	return []*pulse.Tensor{pulse.NewTensor(pulse.Float32, row...)}
}

// Step computes one row.
func (p peakHold) Step(c *pulse.Call) error {
	peaks := c.State[0].Floats
	for i, value := range c.In[0].Floats {
		peaks[i] = max(value, p.decay*peaks[i])
	}
	copy(c.Out[0].Floats, peaks)
	return nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	g := pulse.NewGraph()
	g.Source("signal", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	g.Chain(ops.Elementwise("Abs"))
	g.Output("envelope", g.Chain(peakHold{decay: 0.5}))
	model, err := ops.Compile(g)
	if err != nil {
		return err
	}
	show := func(out pulse.Output) { fmt.Println("from step", out.Step, out.Floats) }

	first := model.Open(show)
	if err := first.Write([]float32{1, -8, 0}); err != nil {
		return err
	}
	snapshot, err := first.Snapshot(nil)
	if err != nil {
		return err
	}
	second := model.Open(show)
	if err := second.Restore(snapshot); err != nil {
		return err
	}
	return errors.Join(second.Write([]float32{0, 0, 3}), second.Flush())
}
