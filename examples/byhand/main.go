// Command byhand builds a level meter from operators, with no model file, and streams a signal through it.
package main

import (
	"fmt"
	"log"
	"math"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

func main() {
	// The graph describes the whole signal: the root mean square of 400 samples, every 200.
	g := pulse.NewGraph()
	audio := g.Source("audio", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, 1, pulse.Time)})
	g.Chain(ops.Mul(), audio)
	g.Chain(ops.AveragePool([]int{400}, ops.Geometry{Strides: []int{200}, Pads: []int{100, 100}}, false))
	g.Output("level", g.Chain(ops.Elementwise("Sqrt")))
	model, err := ops.Compile(g)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("hop:", model.Hop(), "look-ahead:", model.Outputs()[0].Lookahead)

	stream := model.Open(func(out pulse.Output) {
		for i, level := range out.Floats {
			fmt.Printf("step %d: %.2f\n", out.Step+int64(i), level)
		}
	})
	// A tone that swells, in pieces that have nothing to do with the hop.
	piece := make([]float32, 125)
	for start := 0; start < 1000; start += len(piece) {
		for i := range piece {
			piece[i] = float32(float64(start+i) / 1000 * math.Sin(float64(start+i)))
		}
		if err := stream.Write(piece); err != nil {
			log.Fatal(err)
		}
	}
	if err := stream.Flush(); err != nil {
		log.Fatal(err)
	}
}
