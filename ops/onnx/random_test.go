package onnx_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

var (
	randomModels = flag.Int("models", 300, "how many random models to compare with onnxruntime")
	firstSeed    = flag.Uint64("seed", 1, "the seed of the first of them")
)

// A reference computes a model on a whole signal. It returns nil if the model takes no such signal.
type reference func(m model, x *pulse.Tensor) *pulse.Tensor

func TestRandomModelsAgreeWithOnnxruntime(t *testing.T) {
	python := os.Getenv("PULSE_PYTHON")
	if python == "" {
		t.Skip("PULSE_PYTHON is not set")
	}
	compareRandomModels(t, *randomModels, 1, startOnnxruntime(t, python))
}

// Without onnxruntime, the reference is the model imported for one length, which goes through no rule for time.
func TestRandomModelsAgreeWithWholeSignals(t *testing.T) {
	models := 60
	if testing.Short() {
		models = 6
	}
	compareRandomModels(t, models, 5, func(m model, x *pulse.Tensor) *pulse.Tensor {
		outputs, _ := m.file(t).Eval(streamtest.Tensors{"x": x})
		return outputs["y"]
	})
}

// compareRandomModels requires that each model is refused, or else right at short lengths and at a long one.
func compareRandomModels(t *testing.T, models, shorten int, whole reference) {
	var refused, long, compared, lengthsRefused int
	for seed := *firstSeed; seed < *firstSeed+uint64(models); seed++ {
		m, longest := drawModel(seed)
		compiled, err := compile(m.file(t), onnx.Options{})
		if err != nil {
			assert.NotErrorIs(t, err, fault.Internal, "seed %d", seed)
			t.Logf("seed %d: %v", seed, err)
			refused++
			continue
		}
		random := rand.New(rand.NewPCG(seed, 0))
		for i, length := range []int{1, 2, 3 + random.IntN(10), 13 + random.IntN(50), 100 + random.IntN(200), longest/shorten + random.IntN(12)} {
			x := streamtest.Random(random, 1, length, 2)
			want := whole(m, x)
			if want == nil {
				continue
			}
			got, err := streamtest.Run(compiled, streamtest.Tensors{"x": x}, []int{1, 1, 2, 1, 37, 1000}[i])
			if errors.Is(err, fault.InputLength) {
				lengthsRefused++
				continue
			} else if err == nil {
				err = streamtest.Close(streamtest.Tensors{"y": want}, got)
			}
			if !assert.NoError(t, err, "seed %d, length %d", seed, length) {
				break
			}
			compared++
			if length >= longest/shorten {
				long++
			}
		}
	}
	t.Logf("%d models: %d refused, %d compared on a long signal; %d lengths compared, %d refused", models, refused, long, compared, lengthsRefused)
	require.Greater(t, long, models/4, "too few models stream for the comparison to mean much")
}

// startOnnxruntime returns the reference that tools/onnxruntime_oracle.py serves.
func startOnnxruntime(t *testing.T, python string) reference {
	cmd := exec.CommandContext(t.Context(), python, "../../tools/onnxruntime_oracle.py")
	cmd.Stderr = os.Stderr
	requests, err := cmd.StdinPipe()
	require.NoError(t, err)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	answers := bufio.NewReader(pipe)
	var loaded model
	return func(m model, x *pulse.Tensor) *pulse.Tensor {
		var file []byte
		if m != loaded {
			file, loaded = m.Bytes(), m
		}
		for _, part := range []any{int64(len(file)), file, []int64{2, int64(x.Shape[0]), int64(x.Shape[1])}, x.Floats} {
			require.NoError(t, binary.Write(requests, binary.LittleEndian, part))
		}
		rank := readSize(t, answers)
		if rank < 0 {
			return nil
		}
		shape := make([]int, rank)
		for i := range shape {
			shape[i] = readSize(t, answers)
		}
		y := pulse.NewTensor(pulse.Float32, shape...)
		require.NoError(t, binary.Read(answers, binary.LittleEndian, y.Floats))
		return y
	}
}

func readSize(t *testing.T, from io.Reader) int {
	var size int64
	require.NoError(t, binary.Read(from, binary.LittleEndian, &size))
	return int(size)
}
