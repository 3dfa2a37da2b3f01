package decision

import (
	"cmp"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/ops/decision/internal/search"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// NoToken stands in for the index of a token.
const NoToken = search.None

// Transducer holds the two networks that turn an encoder's frames into tokens. Both have fixed shapes,
// and must not be changed afterwards.
type Transducer struct {
	// Decoder takes the latest tokens, and then any state. It gives a prediction, and then that state anew.
	// At the start, its last token is the blank, any before that are −1, and its state is zeros.
	Decoder *pulse.Graph
	// Joiner takes a frame and a prediction, and gives a score for each token.
	Joiner *pulse.Graph
	// Blank moves on to the next frame. Unknown, which may be NoToken, has no event; and unless the
	// decoder has state, it counts as a blank.
	Blank, Unknown int
	// PerFrame is the most tokens at one frame.
	PerFrame int
	// Hushed says that the frames come from Hush.
	Hushed bool
}

// TransducerSearch emits a token event, with its log-probability, for each token that it finds in the
// frames [T, width]. Under a beam it makes guesses too, as CTCSearch does.
func TransducerSearch(base TimeBase, tokens []string, model Transducer, beam Beam) pulse.Op {
	own := newBeamSettings(base, tokens, beam)
	return opkit.ComposeOnRows("TransducerSearch", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		t, err := base.timelineOf(x)
		err = cmp.Or(err, model.check(x.Type, opkit.Elements(row)))
		if err != nil {
			return nil, err
		}
		parts := splitJoiner(model.Joiner)
		decoder := model.packedDecoder(parts.ofPrediction)
		if err := cmp.Or(decoder.Err(), parts.ofFrame.Err(), parts.ofBoth.Err()); err != nil {
			return nil, err
		}
		inputs := parts.ofBoth.Sources()
		shape := search.Shape{
			Width: valuesIn(inputs[0]), Prediction: valuesIn(inputs[1]), Tokens: valuesIn(parts.ofBoth.Outputs()[0].Wire),
			Context: valuesIn(decoder.Sources()[0]), Recurrent: valuesIn(decoder.Sources()[1:]...),
			Blank: model.Blank, Unknown: model.Unknown, Beam: beam.Size, PerFrame: model.PerFrame,
		}
		if shape.Unknown == shape.Blank {
			shape.Unknown = NoToken
		}
		op := &searchOp{shape: shape, networks: []*pulse.Graph{decoder, parts.ofBoth}}
		frames := onEachRow(x, parts.ofFrame)
		if model.Hushed {
			frames = frames.Then(Hush(shape.Width, -math.MaxFloat32), x)
		}
		events, err := searchOn(frames, op, "TransducerSearch", own, t)
		if err != nil {
			return nil, err
		}
		return events, tryDecoder(decoder, shape)
	})
}

// valuesIn returns the number of values on wires of fixed shapes.
func valuesIn(wires ...*pulse.Wire) (size int) {
	for _, w := range wires {
		size += opkit.Elements(opkit.StaticShape(w))
	}
	return size
}

func wiresOf(outputs []pulse.Terminal) (wires []*pulse.Wire) {
	for _, out := range outputs {
		wires = append(wires, out.Wire)
	}
	return wires
}

func (m Transducer) check(frameType pulse.DType, width int) error {
	if err := cmp.Or(m.Decoder.Verify(), m.Joiner.Verify()); err != nil {
		return err
	}
	taken, given := m.Decoder.Sources(), wiresOf(m.Decoder.Outputs())
	joined, scores := m.Joiner.Sources(), wiresOf(m.Joiner.Outputs())
	notFloat := func(w *pulse.Wire) bool { return w.Type != pulse.Float32 }
	switch {
	case slices.ContainsFunc(slices.Concat(taken, given, joined, scores), func(w *pulse.Wire) bool { return w.TimeAxis() >= 0 || valuesIn(w) == 0 }):
		return opkit.BadShape("the decoder and the joiner need fixed shapes that are not empty")
	case len(taken) != len(given) || (taken[0].Type != pulse.Int64 && taken[0].Type != pulse.Int32) || slices.ContainsFunc(slices.Concat(taken[1:], given), notFloat):
		return opkit.BadShape("a decoder takes tokens and then any state, and gives a prediction and then that state; this one takes %v and gives %v", factsOf(taken), factsOf(given))
	case !slices.EqualFunc(taken[1:], given[1:], func(in, out *pulse.Wire) bool { return valuesIn(in) == valuesIn(out) }):
		return opkit.BadShape("the decoder's state goes in as %v and comes out as %v", factsOf(taken[1:]), factsOf(given[1:]))
	case len(joined) != 2 || len(scores) != 1 || slices.ContainsFunc(slices.Concat(joined, scores), notFloat):
		return opkit.BadShape("a joiner takes a frame and a prediction, and gives scores; this one takes %v and gives %v", factsOf(joined), factsOf(scores))
	case frameType != pulse.Float32 || valuesIn(joined[0]) != width:
		return opkit.BadShape("the joiner takes frames of %d floats, and is given %d of %v; it must be of the same model as the encoder", valuesIn(joined[0]), width, frameType)
	case valuesIn(joined[1]) != valuesIn(given[0]):
		return opkit.BadShape("the joiner takes predictions of %d values, and the decoder gives %d; both must be of the same model", valuesIn(joined[1]), valuesIn(given[0]))
	case m.PerFrame < 1 || m.PerFrame > MaxTokensPerFrame || m.Unknown < NoToken || m.Unknown >= valuesIn(scores[0]):
		return opkit.BadParameter("it takes 1 to %d tokens at a frame and an unknown token below %d, and has %d and %d", MaxTokensPerFrame, valuesIn(scores[0]), m.PerFrame, m.Unknown)
	}
	return nil
}

func factsOf(wires []*pulse.Wire) (facts []pulse.Fact) {
	for _, w := range wires {
		facts = append(facts, w.Fact)
	}
	return facts
}

// packedDecoder returns the decoder as the search calls it: with all its state in one row, which its
// output has behind the prediction. That has passed through the joiner's first part.
func (m Transducer) packedDecoder(ofPrediction *pulse.Graph) *pulse.Graph {
	g, taken := pulse.NewGraph(), m.Decoder.Sources()
	inputs := unpacked(rowSource(g, "tokens", pulse.Int64, valuesIn(taken[0])).Then(tensor.Cast(taken[0].Type)), taken[:1])
	if len(taken) > 1 {
		inputs = append(inputs, unpacked(rowSource(g, "state", pulse.Float32, valuesIn(taken[1:]...)), taken[1:])...)
	}
	given := g.Inline(m.Decoder, inputs...)
	given[0] = g.Inline(ofPrediction, packed(given[:1]))[0]
	g.Output("output", packed(given))
	return g
}

func rowSource(g *pulse.Graph, name string, t pulse.DType, size int) *pulse.Wire {
	return g.Source(name, pulse.Fact{Type: t, Shape: pulse.Sizes(1, size)})
}

// packed lays the values of wires side by side, as [1, size].
func packed(wires []*pulse.Wire) *pulse.Wire {
	var rows []*pulse.Wire
	for _, w := range wires {
		rows = append(rows, w.Then(tensor.ReshapeTo(1, valuesIn(w))))
	}
	return rows[0].Then(tensor.Concat(1), rows[1:]...)
}

// unpacked is the inverse of packed, for wires like the given ones.
func unpacked(row *pulse.Wire, like []*pulse.Wire) (wires []*pulse.Wire) {
	start := 0
	for _, w := range like {
		wires = append(wires, row.Then(tensor.Slice(1, start, start+valuesIn(w), 1)).Then(tensor.Reshape(w.Shape...)))
		start += valuesIn(w)
	}
	return wires
}

// tryDecoder refuses at load a decoder that would fail on a token which the search may give it.
func tryDecoder(decoder *pulse.Graph, shape search.Shape) error {
	network := &plainNetwork{graph: decoder}
	for _, last := range []int{shape.Blank, shape.Tokens - 1} {
		context := memory.As[int64](network.Input(0, 0))
		for i := range context {
			context[i] = NoToken
		}
		context[len(context)-1] = int64(last)
		if err := network.Run(1); err != nil {
			return fault.Wrap(err, fault.BadShape, "the joiner scores %d tokens, and the decoder fails on token %d; both must be of the same model", shape.Tokens, last)
		}
	}
	return nil
}

// A plainNetwork evaluates a graph for each row, with no kernel.
type plainNetwork struct {
	graph   *pulse.Graph
	inputs  []map[string]*pulse.Tensor
	results [search.NetworkRows][]float32
}

func (n *plainNetwork) Input(input, row int) []float32 {
	sources := n.graph.Sources()
	for len(n.inputs) <= row {
		feed := map[string]*pulse.Tensor{}
		for _, source := range sources {
			feed[source.Name] = pulse.NewTensor(source.Type, opkit.StaticShape(source)...)
		}
		n.inputs = append(n.inputs, feed)
	}
	return memory.As[float32](pulse.MemoryOf(n.inputs[row][sources[input].Name]))
}

func (n *plainNetwork) Run(rows int) error {
	for row := range rows {
		outputs, err := n.graph.Eval(n.inputs[row])
		if err != nil {
			return err
		}
		n.results[row] = outputs[n.graph.Outputs()[0].Name].Floats
	}
	return nil
}

func (n *plainNetwork) Result(row int) []float32 { return n.results[row] }
