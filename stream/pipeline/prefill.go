package pipeline

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

const (
	// noiseWindows is how many windows of noise are computed. Only the last is used, so that the
	// stages before have left their own start behind.
	noiseWindows = 4
	// maxNoise bounds the input values that this takes, and so the time to load.
	maxNoise = 1 << 22
)

func prefills(p *part) bool {
	return p.kind != nil && (p.Has("prefill") || p.Has("prefill_noise"))
}

func checkPrefill(s *stage) {
	switch {
	case s.Has("prefill") && s.Has("prefill_noise"):
		s.fault("prefill_noise", "found it with prefill; expected one of them")
	case prefills(s.part) && s.Bool("padded"):
		s.fault("padded", "found it with a prefill; expected one of them")
	}
}

// prefillRows returns the rows to put before a signal. They are whole hops, so that the later
// windows lie where they would without them, and every window holds some of the signal.
func prefillRows(f tensor.Framing) int { return (f.Size - 1) / f.Hop * f.Hop }

// prefilled returns signal i, after the rows that fill its first window.
func (b *binding) prefilled(i int, f tensor.Framing) *pulse.Wire {
	x, rows := b.in[i], prefillRows(f)
	if !prefills(b.part) || rows == 0 {
		return x.Wire
	}
	shape := append([]int{rows}, x.row()...)
	if product(shape) > limit.RowElements {
		b.fault("window", "found that its prefill is %d %v; expected at most %d values", rows, x, limit.RowElements)
		return x.Wire
	}
	// A stage's queues are numbered for snapshots, and must keep the numbers that they have without a
	// prefill. At a hop of 1, this queue takes the place of the one that waits for a first window.
	if f.Hop > 1 || modeOf(b.stage) != "window" {
		defer b.graph.Label(b.graph.Label(b.name + "/prefill"))
	}
	if b.Has("prefill") {
		value := b.graph.Scalar(float32(b.Float("prefill"))).Then(tensor.Cast(x.Type))
		return value.Then(tensor.Expand(pulse.Sizes(shape...)...)).Then(tensor.Concat(0), x.Wire)
	}
	noise, err := b.noiseRows(i, shape)
	if b.failed("prefill_noise", err) {
		return x.Wire
	}
	return b.graph.Const(noise).Then(tensor.Concat(0), x.Wire)
}

// A noiseKey names rows of noise. Stages that use the same ones also share the queue of their window.
type noiseKey struct {
	link
	rows int
	peak float64
}

// noiseRows returns rows that signal i has while the pipeline's inputs are noise. They are the same at every load.
func (s *stage) noiseRows(i int, shape []int) (*pulse.Tensor, error) {
	key := noiseKey{s.reads[i], shape[0], s.Float("prefill_noise")}
	if known := s.loader.noise[key]; known != nil {
		return known, nil
	}
	signal := s.upstream(i)
	signal.Graph().Identity = "noise" // It takes no snapshots, so its weights need no hash.
	model, err := ops.Compile(signal.Graph())
	if err != nil {
		return nil, err
	}
	sources := signal.Graph().Sources()
	ticks, _ := sym.Next((*plan.Model)(model).Outputs()[0].Ready.Plus(-noiseWindows*(key.rows+1)), 1)
	var values int64
	for _, source := range sources {
		values += source.Shape[0].At(ticks) * int64(series{Wire: source}.width())
	}
	if values > maxNoise {
		return nil, fault.New(fault.BadPipeline, "found that %d windows take %d values of noise; expected at most %d", noiseWindows, values, maxNoise)
	}
	all := &pulse.Tensor{Type: signal.Type, Shape: shape}
	stream := model.Open(func(out pulse.Output) {
		all.Floats, all.Ints = append(all.Floats, out.Floats...), append(all.Ints, out.Ints...)
	})
	random := rand.New(rand.NewPCG(0, 0))
	for input, source := range sources {
		noise := make([]float32, source.Shape[0].At(ticks)*int64(series{Wire: source}.width()))
		for j := range noise {
			noise[j] = float32(key.peak * (2*random.Float64() - 1))
		}
		err := stream.WriteInput(input, noise)
		if err != nil {
			return nil, err
		}
	}
	all.Floats, all.Ints = lastOf(all.Floats, all.Len()), lastOf(all.Ints, all.Len())
	s.loader.noise[key] = all
	return all, nil
}

func lastOf[T any](values []T, count int) []T {
	return slices.Clone(values[max(len(values)-count, 0):])
}

func (s *stage) muted(out series) series {
	if rows := s.Int("mute"); rows > 0 {
		defer s.graph.Label(s.graph.Label(s.name + "/mute"))
		out.Wire = out.Then(dsp.Mute(rows))
	}
	return out
}

// prefillOf tells the plan what the prefills have added to a graph, so that it can resume the streams
// that Pulsed's first version stored without them.
func (l *loader) prefillOf(graph *pulse.Graph, outputs []link) plan.Prefill {
	added := plan.Prefill{Renumber: map[string]func([]int64){}}
	ticks := map[*part]float64{}
	for _, p := range l.finished {
		for _, source := range p.reads {
			ticks[p] = max(ticks[p], ticks[source.part])
		}
		if prefills(p) && p.signals != nil {
			rows := prefillRows(tensor.Framing{Size: p.Int("window"), Hop: cmp.Or(p.Int("hop"), p.Int("window"))})
			ticks[p] += float64(rows) / rowsPerTick(p.reads[0].signals[p.reads[0].index].Wire)
		}
		added.Length = max(added.Length, int64(math.Ceil(ticks[p])))
	}
	rowsOf := func(p *part, w *pulse.Wire) int64 { return int64(math.Round(ticks[p] * rowsPerTick(w))) }
	for i, out := range graph.Outputs() {
		added.Rows = append(added.Rows, rowsOf(outputs[i].part, out.Wire))
	}
	for _, n := range graph.Nodes() {
		if decision, counts := n.Op.(interface{ Renumber([]int64, int64) }); counts {
			steps := rowsOf(l.byName[n.Name], n.Outputs[0])
			added.Renumber[n.Name] = func(state []int64) { decision.Renumber(state, steps) }
		}
	}
	return added
}

func rowsPerTick(w *pulse.Wire) float64 {
	if w.TimeAxis() != 0 {
		return 0
	}
	rows, per := sym.Rate(w.Shape[0])
	return float64(rows) / float64(per)
}
