package cli

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

// ModelFlags are the flags of every command that takes a MODEL.
type ModelFlags struct {
	StoreFlags
	axes, values, shapes, carries, taps, overrides []string
	part                                           onnx.Part
	window, hop                                    int
	rate, period                                   string
	weights, hotwords, phrases                     string
	beam                                           int
}

// Register adds the flags to a set.
func (f *ModelFlags) Register(flags *pflag.FlagSet) {
	f.RegisterONNX(flags)
	flags.StringArrayVar(&f.taps, "tap", nil, "add a pipeline's `STAGE` to the outputs")
	flags.StringArrayVar(&f.overrides, "override", nil, "change a pipeline's setting, as `STAGE.KEY=VALUE`")
}

// RegisterONNX leaves out the flags that change a pipeline.
func (f *ModelFlags) RegisterONNX(flags *pflag.FlagSet) {
	f.StoreFlags.Register(flags)
	flags.StringArrayVar(&f.axes, "axis", nil, "name an input's time axis, as `INPUT=K`")
	flags.StringArrayVar(&f.values, "set", nil, "fix an input, as `INPUT=VALUE`: a number, a list such as 1,2,3, or a .npy file")
	flags.StringArrayVar(&f.shapes, "shape", nil, "give an input's shape, as `INPUT=SIZES`, such as cache=1,70,512; T stands for time")
	flags.StringArrayVar(&f.carries, "carry", nil, "pair a step model's state, as `OUTPUT=INPUT`")
	flags.StringArrayVar(&f.part.Inputs, "cut-input", nil, "run only the part of a model's file after this `TENSOR`, which becomes an input")
	flags.StringArrayVar(&f.part.Outputs, "cut-output", nil, "run only the part up to this `TENSOR`, which becomes an output")
	flags.IntVar(&f.window, "window", 0, "run an .onnx or .tflite file on windows of `N` steps")
	flags.IntVar(&f.hop, "hop", 0, "slide the window by `H` steps (default the window)")
	flags.StringVar(&f.rate, "rate", "", "a model file's first input takes `HZ` steps a second, such as 16000, 12.5 or 22050/256; other rates are resampled")
	flags.StringVar(&f.period, "period", "", "in place of --rate: the `TIME` from one step to the next, such as 5m")
	flags.StringVar(&f.weights, "weights", "", "run a recogniser's `float|int8` files (default float, where its folder has them)")
	flags.IntVar(&f.beam, "beam", 0, "keep `N` hypotheses in a recogniser's search (default 1, or 4 with --hotwords)")
	flags.StringVar(&f.hotwords, "hotwords", "", "have a recogniser favour the words in `FILE`")
	flags.StringVar(&f.phrases, "phrases", "", "have a recogniser emit an event when a phrase in `FILE` is spoken")
}

// Load compiles the model that ref names.
func (f *ModelFlags) Load(ctx context.Context, ref string) (*pipeline.Pipeline, error) {
	options, err := f.Options()
	if err != nil {
		return nil, err
	}
	return pipeline.Load(ctx, ref, options)
}

// Options returns what the flags say. Warnings go to standard error.
func (f *ModelFlags) Options() (pipeline.Options, error) {
	options := pipeline.Options{
		ONNX: onnx.Options{Window: f.window, Hop: f.hop},
		Part: f.part,
		Taps: f.taps, Overrides: f.overrides, Store: f.Store(),
		Weights: f.weights, Beam: f.beam, Hotwords: f.hotwords, Phrases: f.phrases,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime})),
	}
	rate, err := ParseRate("", f.rate, f.period)
	if err != nil {
		return options, err
	}
	options.Rate, options.Per = rate.Count, rate.Per
	options.ONNX.Axes, err = parsePairs("--axis", "INPUT=K", f.axes, parseAxis)
	if err != nil {
		return options, err
	}
	options.ONNX.Set, err = parsePairs("--set", "INPUT=VALUE", f.values, parseValue)
	if err != nil {
		return options, err
	}
	options.ONNX.Shapes, err = parsePairs("--shape", "INPUT=SIZES", f.shapes, parseShape)
	if err != nil {
		return options, err
	}
	options.ONNX.Carry, err = parsePairs("--carry", "OUTPUT=INPUT", f.carries, func(input string) (string, error) { return input, nil })
	return options, err
}

// SetFiles returns the .npy files that --set names, by input.
func (f *ModelFlags) SetFiles() map[string]string {
	files := map[string]string{}
	for _, pair := range f.values {
		if input, value, _ := strings.Cut(pair, "="); signal.KindOf(value) == signal.NPY {
			files[input] = value
		}
	}
	return files
}

func withoutTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}

// parsePairs reads the NAME=VALUE arguments of one flag. With none, it returns nil.
func parsePairs[V any](flag, form string, pairs []string, parse func(string) (V, error)) (map[string]V, error) {
	if len(pairs) == 0 {
		return nil, nil
	}
	values := map[string]V{}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		if name == "" || text == "" {
			return nil, fault.New(fault.BadOption, "%s takes %s, not %q", flag, form, pair)
		}
		if _, repeated := values[name]; repeated {
			return nil, fault.New(fault.BadOption, "%s names %q twice", flag, name)
		}
		value, err := parse(text)
		if err != nil {
			return nil, fault.Wrap(err, fault.BadOption, "%s %s", flag, pair)
		}
		values[name] = value
	}
	return values, nil
}

func parseAxis(text string) (int, error) {
	axis, err := strconv.Atoi(text)
	if err != nil {
		return 0, fault.New(fault.BadOption, "an axis is a whole number, counted from 0")
	}
	return axis, nil
}

func parseShape(text string) (shape []int, _ error) {
	for word := range strings.SplitSeq(strings.NewReplacer("x", ",", " ", "").Replace(strings.Trim(text, "[]()")), ",") {
		size, err := strconv.Atoi(word)
		if word == "T" && !slices.Contains(shape, pulse.Time) {
			size = pulse.Time
		} else if err != nil || size < 1 || size > limit.RowElements {
			return nil, fault.New(fault.BadOption, "%q is no size; give a whole number from 1 to %d for each axis, or T for time", word, limit.RowElements)
		}
		shape = append(shape, size)
	}
	return shape, nil
}

// parseValue reads a number, a list or a .npy file. Whole numbers stay integers, since a float32
// would round large ones; the importer casts to the input's type.
func parseValue(text string) (*pulse.Tensor, error) {
	if signal.KindOf(text) == signal.NPY {
		return signal.ReadNPY(text)
	}
	var ints []int64
	var floats []float32
	words := strings.NewReplacer("true", "1", "false", "0").Replace(strings.ToLower(text))
	for _, word := range strings.FieldsFunc(words, func(r rune) bool { return strings.ContainsRune(",[]", r) || unicode.IsSpace(r) }) {
		value, err := strconv.ParseFloat(word, 32)
		if err != nil {
			return nil, fault.New(fault.BadOption, "%q is not a number; give a number, true or false, a list such as 1,2,3, or a .npy file", word)
		}
		floats = append(floats, float32(value))
		if whole, err := strconv.ParseInt(word, 10, 64); err == nil {
			ints = append(ints, whole)
		}
	}
	var shape []int
	if strings.Contains(text, "[") {
		shape = []int{len(floats)}
	}
	if len(ints) == len(floats) {
		return pulse.Ints(ints, shape...), nil
	}
	return pulse.Floats(floats, shape...), nil
}
