package pipeline

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

const (
	speechRate      = 16000
	framesPerSecond = 100
	usualBands      = 80
	supportedKinds  = "the kinds that run are streaming zipformer and LSTM transducers, zipformer CTC, and NeMo's cache-aware CTC and transducer"
)

// An encoderLayout is what sherpa-onnx's metadata says of a streaming encoder or CTC model.
type encoderLayout struct {
	importer.Header
	// Each call takes window frames of features, which start hop frames after those of the call before.
	window, hop int
	// subsampling is the frames that a row of the output stands for, or 0 if that is not stated.
	subsampling int
	style       dsp.FilterBankStyle
	// timeAxis and bandAxis are those of the first input. Its axis 0 is the batch.
	timeAxis, bandAxis int
	// options give the caches their pairs and sizes, and fix the other inputs.
	options onnx.Options
	// err is the first fault in the metadata.
	err error
}

// readEncoderLayout refuses a model of any other kind, with the reason.
func readEncoderLayout(at origin.Origin, path string) (*encoderLayout, error) {
	header, err := at.ReadHeader(path)
	if err != nil {
		return nil, err
	}
	e := &encoderLayout{Header: header, options: onnx.Options{Carry: map[string]string{}, Shapes: map[string][]int{}, Set: map[string]*pulse.Tensor{}}}
	switch kind := e.Metadata["model_type"]; {
	case !origin.IsStreamingEncoder(header) && !e.takesCaches():
		return nil, fault.New(fault.Unbounded, "%s is an offline model: it keeps no caches, so it needs a whole recording and cannot stream; %s", path, supportedKinds)
	case e.Metadata["chunk_shift"] != "":
		e.readNeMo()
	case slices.Contains([]string{"zipformer", "zipformer2", "lstm"}, kind):
		e.readIcefall()
	case kind == "":
		e.refuse("its metadata has no model_type; export it with sherpa-onnx's or icefall's script")
	default:
		e.refuse("its model_type is %.40q; %s", kind, supportedKinds)
	}
	if e.err == nil && (len(e.Inputs[0].Shape) != 3 || e.hop > e.window) {
		e.refuse("its first input is %s, with a window of %d and a hop of %d; expected a batch of feature frames, and no frame left out", shapeText(e.Inputs[0]), e.window, e.hop)
	}
	return e, fault.Wrap(e.err, fault.Unsupported, "%s", path)
}

func (e *encoderLayout) refuse(format string, args ...any) {
	if e.err == nil {
		e.err = fault.New(fault.Unsupported, format, args...)
	}
}

func (e *encoderLayout) takesCaches() bool {
	return len(e.Inputs) > 1 && slices.ContainsFunc(e.Inputs[1:], func(in onnx.Port) bool { return in.Type == pulse.Float32 && len(in.Shape) > 1 })
}

// number reads a whole number from the metadata.
func (e *encoderLayout) number(key string, least int) int {
	text, stated := e.Metadata[key]
	value, err := strconv.Atoi(strings.TrimSpace(text))
	if !stated {
		e.refuse("its metadata has no %s; export it with sherpa-onnx's or icefall's script", key)
	} else if err != nil || value < least || value > limit.RowElements {
		e.refuse("its metadata gives %s as %.40q; expected a whole number from %d to %d", key, text, least, limit.RowElements)
	}
	return value
}

// pair carries outputs into inputs, in their order.
func (e *encoderLayout) pair(outputs, inputs []onnx.Port) {
	for i, in := range inputs {
		e.options.Carry[outputs[i].Name] = in.Name
	}
}

// readIcefall is for encoders that take features and then caches, and return those in the same order.
// A cache's only open size is the batch.
func (e *encoderLayout) readIcefall() {
	e.window, e.hop, e.style, e.timeAxis, e.bandAxis = e.number("T", 1), e.number("decode_chunk_len", 1), dsp.KaldiStyle, 1, 2
	if e.Metadata["feature"] == "whisper" {
		e.style = dsp.WhisperStyle
	}
	if len(e.Inputs) < 2 || len(e.Inputs) != len(e.Outputs) {
		e.refuse("it has %d inputs and %d outputs; expected the features, and then caches that each come back", len(e.Inputs), len(e.Outputs))
		return
	}
	e.pair(e.Outputs[1:], e.Inputs[1:])
	if e.Metadata["model_type"] == "lstm" && len(e.Inputs) == 3 {
		layers := e.number("num_encoder_layers", 1)
		e.options.Shapes[e.Inputs[1].Name] = []int{layers, 1, e.number("d_model", 1)}
		e.options.Shapes[e.Inputs[2].Name] = []int{layers, 1, e.number("rnn_hidden_size", 1)}
	}
}

// readNeMo is for encoders that take features, their length and three caches. One that knows several
// languages then takes a prompt, which is set to let it find the language itself.
func (e *encoderLayout) readNeMo() {
	const ports, prompt = 5, "prompt_index"
	e.window, e.hop, e.subsampling = e.number("window_size", 1), e.number("chunk_shift", 1), e.number("subsampling_factor", 1)
	e.style, e.timeAxis, e.bandAxis = dsp.NeMoStyle, 2, 1
	// sherpa-onnx does not normalise the features of a stream, whatever normalize_type says, and neither do we.
	inputs := slices.DeleteFunc(slices.Clone(e.Inputs), func(in onnx.Port) bool { return in.Name == prompt })
	if len(inputs) != ports || len(e.Outputs) != ports {
		e.refuse("it has %d inputs and %d outputs; expected the features, their length and three caches", len(inputs), len(e.Outputs))
		return
	}
	if len(inputs) < len(e.Inputs) {
		e.options.Set[prompt] = pulse.Ints([]int64{int64(e.number("auto_prompt_id", 0))})
	}
	e.options.Set[inputs[1].Name] = pulse.Ints([]int64{int64(e.window)})
	e.pair(e.Outputs[2:], inputs[2:])
	for i, cache := range []string{"cache_last_channel", "cache_last_time"} {
		shape := []int{1}
		for axis := range 3 {
			shape = append(shape, e.number(fmt.Sprintf("%s_dim%d", cache, axis+1), 1))
		}
		e.options.Shapes[inputs[2+i].Name] = shape
	}
}

// bands returns the size of a frame of features.
func (e *encoderLayout) bands() int {
	if size, fixed := e.Inputs[0].Shape[e.bandAxis].Int(); fixed {
		return size
	}
	for _, key := range []string{"feat_dim", "feature_dim"} {
		if size, err := strconv.Atoi(e.Metadata[key]); err == nil {
			return size
		}
	}
	return usualBands
}

// needsJoiner tells a transducer's encoder from a CTC model, by what the exporters call its result.
func (e *encoderLayout) needsJoiner() bool {
	return e.Outputs[0].Name == "encoder_out" || e.Outputs[0].Name == "outputs"
}

// tailSeconds returns the silence to put after the input, since a word's last token can come after its sound.
//
// sherpa-onnx is given a second, and leaves out the last frame. The same gives the same tokens, so more is
// added only where a window's new frames last so much longer that a whole word might never reach the model.
func (e *encoderLayout) tailSeconds() float64 { return float64(e.tailFrames()) / framesPerSecond }

func (e *encoderLayout) tailFrames() int {
	const usual, shortWord = framesPerSecond - 1, 15
	if frames := e.window - e.firstNew(); frames >= usual+shortWord {
		return frames
	}
	return usual
}

// firstNew returns the first frame of a window that the model's result stands for. Only NeMo's has any before that.
func (e *encoderLayout) firstNew() int {
	if e.style == dsp.NeMoStyle {
		return e.window - e.hop
	}
	return 0
}

// windows completes one more where the tail is too short to bring all sound to the model. A search skips it if it is silent.
func (e *encoderLayout) windows() dsp.EncoderWindows {
	// Frames overlap, so the last one adds under 8 ms of sound. Waiting for it would count as a whole step of look-ahead.
	const overlap = 2
	extra := max(e.window-e.firstNew()-e.tailFrames()-overlap, 0)
	return dsp.EncoderWindows{Style: e.style, Size: e.window, Hop: e.hop, First: e.firstNew(), Extra: extra}
}
