package pipeline

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/lexicon"
)

const (
	beamForHotwords = 4
	// recurrentPerFrame is the most tokens that NeMo takes at a frame.
	recurrentPerFrame = 10
)

var (
	blankPlace = settings.Int(-1<<20, 1<<20)
	beamFields = settings.Fields{
		key("beam", settings.Int(1, decision.MaxBeam), "1", "The hypotheses that the search keeps. 1 is greedy. With `hotwords` the default is 4."),
		key("hotwords", settings.Text(), "", "A file of words or phrases to favour, one on each line, each with an optional weight."),
		key("hotword_weight", settings.Number(0.01, 100), "", "The [weight](decisions.md#searches) of a hotword that states none. The default is 2.5, or less in a list of more than ten."),
		key("settle", seconds, "4", "The most seconds for which a beam holds a token back, in case another hypothesis wins."),
		key("pause", seconds, "1.2", "The seconds with no token after which it holds none back."),
	}
)

var ctcStage = decisionStage("ctc", "Decodes CTC scores into `token` events. The labels are the tokens, the blank among them. A beam needs log-probabilities.",
	append(settings.Fields{key("blank", blankPlace, "0", "The blank's place, counted from 0, or from the end if negative.")}, beamFields...),
	checkBeam, func(s *stage, base decision.TimeBase, tokens []string) pulse.Op {
		return decision.CTCSearch(base, tokens, blankOf(s, len(tokens)), beamOf(s, tokens))
	})

var transducerStage = func() *stageKind {
	kind := decisionStage("transducer", "Decodes the frames of a transducer's encoder into `token` events. The labels are the tokens, the blank among them.",
		append(settings.Fields{
			key("decoder", settings.Text(), required, "The model that takes the latest tokens and any state, and gives a prediction and that state."),
			key("joiner", settings.Text(), required, "The model that takes a frame and a prediction, and scores each token."),
			key("blank", blankPlace, "", "The blank's place. The default is 0 or, for a decoder with state, the last."),
			key("tokens_per_frame", settings.Int(1, decision.MaxTokensPerFrame), "", "The most tokens at one frame. The default is 1 or, for a decoder with state, 10."),
		}, beamFields...), checkBeam, nil)
	kind.most, kind.build = 1, buildTransducer
	return kind
}()

func checkBeam(s *stage) {
	switch {
	case !s.sound || !s.Has("hotwords"):
	case !s.Has("beam"):
		s.Assume("beam", strconv.Itoa(beamForHotwords))
	case s.Int("beam") == 1:
		s.fault("beam", "found 1, with hotwords; expected 2 or more, since a greedy search has no other hypothesis to favour")
	}
}

func blankOf(s *stage, tokens int) int {
	blank := s.Int("blank")
	if blank < -tokens || blank >= tokens {
		s.fault("blank", "found %d; expected a place among the %d tokens", blank, tokens)
	}
	return (blank + tokens) % tokens
}

func beamOf(s *stage, tokens []string) decision.Beam {
	beam := decision.Beam{Size: s.Int("beam"), Settle: s.Float("settle"), Pause: s.Float("pause"), Hotwords: map[string]float32{}, Spell: lexicon.SpellHotwords}
	if !s.Has("hotwords") {
		return beam
	}
	at, path, found := s.resolveData("hotwords", s.Node("hotwords"))
	if !found {
		return beam
	}
	list, err := at.ReadWords(path, tokens)
	if s.failed("hotwords", err) {
		return beam
	}
	for _, warning := range list.Warnings {
		s.loader.logger.Warn(warning, "stage", s.name)
	}
	weight := usualWeight(len(list.Entries))
	if s.Has("hotword_weight") {
		weight = s.Float("hotword_weight")
	}
	for _, entry := range list.Entries {
		if !entry.HasWeight {
			entry.Weight = float32(weight)
		}
		beam.Hotwords[strings.TrimSpace(entry.Spelled)] = entry.Weight
	}
	return beam
}

// usualWeight falls as a list grows, since any sound is then close to one of its words.
// Under it, lists of 100 and 2,000 words that are never said add 3% and 4% to a small zipformer's errors.
func usualWeight(hotwords int) float64 {
	const ofFew, few = 2.5, 10
	return math.Round(100*ofFew*min(1, math.Pow(few/float64(hotwords), 0.3))) / 100
}

var disambiguationSymbol = regexp.MustCompile(`^#\d+$`)

// withoutSpareTokens cuts off the symbols #0, #1 and so on, which icefall appends to a token list and
// never scores. Some of its exporters count on there being one, and leave out the last token if there is none.
func withoutSpareTokens(tokens []string, scores int) []string {
	if len(tokens) <= scores {
		return tokens
	}
	isToken := func(label string) bool { return !disambiguationSymbol.MatchString(label) }
	if lacksLast := len(tokens) == scores+1 && tokens[0] == "<blk>"; lacksLast || !slices.ContainsFunc(tokens[scores:], isToken) {
		return tokens[:scores]
	}
	return tokens
}

func buildTransducer(s *stage, x series) series {
	model := decision.Transducer{Decoder: importNetwork(s, "decoder"), Joiner: importNetwork(s, "joiner")}
	if !s.sound {
		return series{}
	}
	scores, _ := model.Joiner.Outputs()[0].Wire.Static()
	tokens := labelsOf(s, nil, product(scores), "the joiner's output")
	if !s.sound {
		return series{}
	}
	blank, perFrame := len(tokens)-1, recurrentPerFrame
	if len(model.Decoder.Sources()) == 1 {
		blank, perFrame = 0, 1
	}
	for key, value := range map[string]int{"blank": blank, "tokens_per_frame": perFrame} {
		if !s.Has(key) {
			s.Assume(key, strconv.Itoa(value))
		}
	}
	model.Blank, model.Unknown, model.PerFrame = blankOf(s, len(tokens)), slices.Index(tokens, "<unk>"), s.Int("tokens_per_frame")
	beam := beamOf(s, tokens)
	if !s.sound {
		return series{}
	}
	x, model.Hushed = s.hushed(x)
	return x.then(decision.TransducerSearch(s.timeBase(), tokens, model, beam))
}

// importNetwork imports a decoder or a joiner for one hypothesis. It keeps only the outputs of floats.
func importNetwork(s *stage, key string) *pulse.Graph {
	at, path, found := s.resolve(key)
	if !found {
		return nil
	}
	file, err := at.ReadModel(path, onnx.Part{})
	if s.failed(key, err) {
		return nil
	}
	s.spelling += fmt.Sprintf(" %s %x", key, file.Hash())
	header, err := at.ReadHeader(path)
	if s.failed(key, err) {
		return nil
	}
	whole, err := s.loader.compiler.importGraph(file, importer.Body, forOneHypothesis(file.Inputs(), header.Metadata))
	if s.failed(key, err) {
		return nil
	}
	g := pulse.NewGraph()
	for _, source := range whole.Sources() {
		g.Source(source.Name, source.Fact)
	}
	for i, out := range g.Inline(whole, g.Sources()...) {
		if out.Type == pulse.Float32 {
			g.Output(whole.Outputs()[i].Name, out)
		}
	}
	s.failed(key, g.Verify())
	return g
}

// forOneHypothesis makes every open size 1, but for a context whose size the metadata states. An integer
// input after the first is a length, and 1 too.
func forOneHypothesis(inputs []onnx.Port, metadata map[string]string) importer.Options {
	opts := importer.Options{Shapes: map[string][]int{}, Set: map[string]*pulse.Tensor{}}
	context, _ := strconv.Atoi(metadata["context_size"])
	for i, port := range inputs {
		sizes, _ := pulse.Fact{Shape: importer.OpenAsOne(port.Shape)}.Static()
		switch {
		case port.Type == pulse.Float32:
		case i > 0:
			opts.Set[port.Name] = pulse.Floats([]float32{1})
		case context > 0 && len(sizes) == 2 && !port.Shape[1].Known():
			sizes[1] = context
		}
		if port.Shape != nil {
			opts.Shapes[port.Name] = sizes
		}
	}
	return opts
}
