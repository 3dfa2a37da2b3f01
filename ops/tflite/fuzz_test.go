package tflite_test

import (
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/tflitetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tflite"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
)

var mutants = flag.Int("mutants", 8, "how many altered copies of each converted case to try")

// tryModel takes a file as far as it goes. Any refusal must have a code, and not be that of a bug.
func tryModel(data []byte) (ran bool, err error) {
	f, err := tflite.Parse(data)
	if err != nil {
		return false, err
	}
	g, err := f.Graph(tflite.Options{})
	if err != nil || isLarge(g) {
		return false, err
	}
	model, err := ops.Compile(g)
	if err != nil {
		return false, err
	}
	stream := model.Open(func(pulse.Output) {})
	for i, port := range model.Inputs() {
		if port.Type == pulse.Float32 {
			err = stream.WriteInput(i, make([]float32, 2*port.Width()))
		} else {
			err = stream.WriteInts(i, make([]int64, 2*port.Width()))
		}
		if err != nil {
			return false, err
		}
	}
	return true, stream.Flush()
}

// isLarge recognises a graph that is within the limits, and would only make the test slow.
func isLarge(g *pulse.Graph) bool {
	elements := 0.0
	for _, n := range g.Nodes() {
		if step, has := n.Op.(interface{ StepModel() *pulse.Graph }); has && isLarge(step.StepModel()) {
			return true
		}
		for _, w := range slices.Concat(n.Inputs, n.Outputs) {
			size := 1.0
			for _, d := range w.Shape {
				size *= float64(max(d.At(2), 1))
			}
			elements += size
		}
	}
	return elements > 1e6
}

func requireCoded(t *testing.T, err error, about ...any) {
	if err != nil && fault.CodeOf(err, fault.Internal) == fault.Internal {
		require.NoError(t, err, about...)
	}
}

func convertedFiles(t testing.TB) map[string][]byte {
	files := map[string][]byte{}
	for _, c := range tflitetest.Exported(t, "testdata/cases") {
		data, err := os.ReadFile(c.Model())
		require.NoError(t, err)
		files[c.Name()] = data
	}
	return files
}

func FuzzFile(f *testing.F) {
	for _, data := range convertedFiles(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := tryModel(data)
		requireCoded(t, err)
	})
}

func TestAlteredFiles(t *testing.T) {
	tried, ran := 0, 0
	for name, data := range convertedFiles(t) {
		for seed := range uint64(*mutants) {
			if testing.Short() && seed == 2 {
				break
			}
			r, altered := rand.New(rand.NewPCG(seed, uint64(len(data)))), slices.Clone(data)
			if seed%4 == 0 {
				for range 1 + r.IntN(8) {
					altered[r.IntN(len(data))] = byte(pickOne(r, []int{0, 1, 4, 127, 255, r.Int()}))
				}
			} else {
				model, err := schema.Parse(altered)
				require.NoError(t, err)
				for range 1 + r.IntN(2) {
					alter(r, pickOne(r, model.Subgraphs))
				}
				altered = encode(model)
			}
			runs, err := tryModel(altered)
			t.Run(name, func(t *testing.T) { requireCoded(t, err, "seed %d", seed) })
			tried++
			if runs {
				ran++
			}
		}
	}
	require.Greater(t, ran, tried/20, "too few altered files get past the importer")
}

func pickOne[T any](r *rand.Rand, list []T) T { return list[r.IntN(len(list))] }

// alter changes one thing about one operator, or about a tensor that it reads.
func alter(r *rand.Rand, s *schema.Subgraph) {
	if len(s.Operators) == 0 {
		return
	}
	op, number := pickOne(r, s.Operators), pickOne(r, []int{0, 1, 2, 3, 5, -1, -2, -7, 40, 1 << 29, math.MaxInt32, math.MinInt32})
	x := s.Tensors[max(pickOne(r, append([]int{r.IntN(len(s.Tensors))}, op.Inputs...)), 0)]
	switch choice := r.IntN(10); {
	case choice == 0:
		op.Name = pickOne(r, tflite.Operators())
	case choice == 1 && len(op.Inputs) > 0:
		op.Inputs[r.IntN(len(op.Inputs))] = r.IntN(len(s.Tensors)+1) - 1
	case choice == 2:
		op.Inputs, op.Outputs = op.Inputs[:r.IntN(len(op.Inputs)+1)], op.Outputs[:max(len(op.Outputs)-r.IntN(2), 0)]
	case choice <= 4 && len(op.Options.Numbers) > 0:
		op.Options.Numbers[pickOne(r, slices.Sorted(maps.Keys(op.Options.Numbers)))] = float64(number)
	case choice == 5 && len(x.Shape) > 0:
		x.Shape[r.IntN(len(x.Shape))] = number
	case choice == 6:
		x.Type, x.Shape = schema.Type(r.IntN(20)), x.Shape[min(r.IntN(2), len(x.Shape)):]
	case choice == 7:
		x.Scales = slices.Repeat([]float32{pickOne(r, []float32{0, 1e-38, 1e38, 0.5, float32(math.NaN())})}, r.IntN(3))
		x.Zeros, x.Axis = slices.Repeat([]int64{int64(number)}, r.IntN(3)), r.IntN(6)-1
	case x.Sparsity != nil:
		level := &x.Sparsity.Levels[r.IntN(len(x.Sparsity.Levels))]
		*pickOne(r, []*int{&level.Axis, &level.Size, &append(level.Segments, 0)[0], &append(level.Indices, 0)[0]}) = number
	case x.Type == schema.Int32 && x.Buffer != nil:
		at := 4 * r.IntN(len(x.Buffer.Data)/4)
		copy(x.Buffer.Data[at:], []byte{byte(number), byte(number >> 8), byte(number >> 16), byte(number >> 24)})
	}
}
