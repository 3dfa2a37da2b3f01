// This program is built as a module of its own. It adds an ONNX operator, and streams a model that uses it.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

type peakHold struct{ decay float32 }

func (peakHold) Name() string                                { return "PeakHold" }
func (peakHold) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In, nil }

func (peakHold) State([]pulse.Fact) []*pulse.Tensor {
	return []*pulse.Tensor{pulse.NewTensor(pulse.Float32)}
}

func (p peakHold) Eval(c *pulse.Call) error {
	return p.Step(&pulse.Call{In: c.In, Out: c.Out, State: p.State(nil)})
}

func (p peakHold) Step(c *pulse.Call) error {
	peak := c.State[0].Floats
	for i, x := range c.In[0].Floats {
		peak[0] = max(x, p.decay*peak[0])
		c.Out[0].Floats[i] = peak[0]
	}
	return nil
}

func newPeakHold(a onnx.Attributes) (pulse.Op, error) { return peakHold{a.Floats["decay"][0]}, nil }

func printCode(err error) {
	coded, _ := errors.AsType[*pulse.Error](err)
	fmt.Println(coded.Code)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	_, err := onnx.Load(os.Args[1], onnx.Options{})
	printCode(err)
	check(onnx.Register("PeakHold", newPeakHold))
	printCode(onnx.Register("PeakHold", newPeakHold))
	printCode(onnx.Register("Relu", newPeakHold))

	g, err := onnx.Load(os.Args[1], onnx.Options{})
	check(err)
	model, err := ops.Compile(g)
	check(err)
	s := model.Open(func(out pulse.Output) { fmt.Println(out.Floats) })
	check(s.Write([]float32{-8, 1}))
	check(s.Write([]float32{0, -3}))
	check(s.Flush())
}
