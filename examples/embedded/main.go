// Command embedded is a daemon with its model inside it, and no NATS. It reads two float32 channels
// at 2,000 Hz from standard input, and prints each change of the machine's condition.
package main

import (
	"bufio"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

//go:embed vibration.onnx
var modelFile []byte

var conditions = []string{"healthy", "imbalance", "misalignment", "bearing"}

func main() {
	if err := watch(os.Stdin); err != nil {
		log.Fatal(err)
	}
}

func load() (*pulse.Model, error) {
	file, err := onnx.Parse(modelFile)
	if err != nil {
		return nil, err
	}
	graph, err := file.Graph(onnx.Options{})
	if err != nil {
		return nil, err
	}
	return ops.Compile(graph)
}

func watch(sensor io.Reader) error {
	model, err := load()
	if err != nil {
		return err
	}
	current := -1
	stream := model.Open(func(out pulse.Output) {
		step := out.Step
		for scores := range slices.Chunk(out.Floats, len(conditions)) {
			if best := slices.Index(scores, slices.Max(scores)); best != current && best >= 0 {
				current = best
				fmt.Printf("step %d: %s\n", step, conditions[best])
			}
			step++
		}
	})
	// Rows are time-major whatever the model's layout, so interleaved samples go in as they are.
	row, buffered := make([]float32, model.Inputs()[0].Width()), bufio.NewReader(sensor)
	for {
		err := binary.Read(buffered, binary.LittleEndian, row)
		if errors.Is(err, io.EOF) {
			return stream.Flush()
		} else if err == nil {
			err = stream.Write(row)
		}
		if err != nil {
			return err
		}
	}
}
