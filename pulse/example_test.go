package pulse_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// A graph describes the model on the whole signal. A stream gives the same output, each step as
// soon as the input determines it.
func Example() {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, 1, pulse.Time)})
	ones := g.Const(pulse.Floats([]float32{1, 1, 1}, 1, 1, 3))
	g.Output("sum", x.Then(ops.Conv(ops.Geometry{Pads: []int{1, 1}}, 1), ones))

	model, err := ops.Compile(g)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("look-ahead:", model.Outputs()[0].Lookahead)

	s := model.Open(func(out pulse.Output) { fmt.Println("from step", out.Step, out.Floats) })
	for _, piece := range [][]float32{{1, 2, 3}, {4}} {
		if err := s.Write(piece); err != nil {
			log.Fatal(err)
		}
	}
	if err := s.Flush(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// look-ahead: 1
	// from step 0 [3 6]
	// from step 2 [9]
	// from step 3 [7]
}

// A graph can be built before its input is known, printed, and evaluated on a whole signal.
func ExampleGraph() {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{})
	g.Chain(ops.Slice(0, 0, ops.End, 2))
	g.Output("y", g.Chain(ops.Mul(), g.Scalar(10)))
	g.Declare(x, pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time)})
	fmt.Println(g.Outputs()[0].Wire.Fact)

	outputs, err := g.Eval(map[string]*pulse.Tensor{"x": pulse.Floats([]float32{1, 2, 3, 4, 5})})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outputs["y"].Floats)
	// Output:
	// f32[(T+1)/2]
	// [10 30 50]
}

func runningTotal() *pulse.Model {
	g := pulse.NewGraph()
	g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time)})
	g.Output("total", g.Chain(ops.CumSum(0, false, false)))
	model, err := ops.Compile(g)
	if err != nil {
		log.Fatal(err)
	}
	return model
}

func ExampleStream_Snapshot() {
	show := func(out pulse.Output) { fmt.Println("from step", out.Step, out.Floats) }
	first := runningTotal().Open(show)
	if err := first.Write([]float32{1, 2}); err != nil {
		log.Fatal(err)
	}
	saved, err := first.Snapshot(nil)
	if err != nil {
		log.Fatal(err)
	}

	// This could be another process, on another machine.
	second := runningTotal().Open(show)
	if err := second.Restore(saved); err != nil {
		log.Fatal(err)
	}
	if err := second.Write([]float32{3}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// from step 0 [1 3]
	// from step 2 [6]
}

func ExampleBatch() {
	model := runningTotal()
	left := model.Open(func(out pulse.Output) { fmt.Println("left", out.Floats) })
	right := model.Open(func(out pulse.Output) { fmt.Println("right", out.Floats) })

	batch := model.NewBatch()
	if err := errors.Join(batch.Add(left, 0, []float32{1, 1, 1}), batch.Add(right, 0, []float32{5})); err != nil {
		log.Fatal(err)
	}
	batch.Run()
	fmt.Println(left.Err(), right.Err())
	// Output:
	// left [1 2 3]
	// right [5]
	// <nil> <nil>
}

// A graph that cannot stream is refused when it is compiled.
func ExampleCode() {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time)})
	g.Output("centred", x.Then(ops.Sub(), x.Then(ops.Reduce("Mean", 0))))

	_, err := ops.Compile(g)
	fmt.Println(errors.Is(err, pulse.Code("pulsing.unbounded")))
	// Output: true
}
