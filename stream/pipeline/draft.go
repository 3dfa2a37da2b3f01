package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	guessedRate = 16000
	// pastAnySignal is a length at which a padding mask hides nothing.
	pastAnySignal = 1e15
)

// Hints are what a draft can use beyond the Options.
type Hints struct {
	// SetFiles holds the paths of the .npy files that values of ONNX.Set came from, to be written in their place.
	SetFiles map[string]string
	// Columns names the channels of a file that the model is meant for.
	Columns []string
}

// Draft returns the text of a pipeline file to start from, which is to be saved in folder. For a
// bare model it follows opts.ONNX and opts.Rate, and marks each guess with GUESS. For a built-in
// pipeline it is a copy, and for a microWakeWord manifest or a recogniser the pipeline that this stands for.
func Draft(ctx context.Context, ref, folder string, opts Options, hints Hints) (text []byte, err error) {
	defer fault.Recover(&err)
	at, path, err := origin.Locate(ctx, ref, opts.Store, opts.FS)
	switch {
	case err != nil:
		return nil, err
	case origin.IsRecogniser(path) || !opts.statesFraming() && isStreamingEncoder(at, path):
		return draftOfRecogniser(ctx, at, path, folder, opts)
	case opts.speechOption() != "":
		return nil, opts.refuseSpeechOptions(ref)
	case origin.IsPipeline(path) && at.Embedded():
		file, err := at.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		text, err = io.ReadAll(file)
		return text, fault.Wrap(err, fault.Unreadable, "cannot read")
	case origin.IsPipeline(path):
		return draftOfManifest(ctx, at, path, ref, folder)
	}
	file, err := ReadBare(at, path, opts)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(ref); err == nil {
		ref = relativePath(folder, path)
	}
	d := &draft{file: file, Options: importer.Resolve(file, opts.ONNX), rate: RateOf(opts), columns: hints.Columns, arrays: map[string]string{}}
	for input, path := range hints.SetFiles {
		d.arrays[input] = relativePath(folder, path)
	}
	d.addCut("cut_inputs", opts.Part.Inputs)
	d.addCut("cut_outputs", opts.Part.Outputs)
	if err := d.guess(); err != nil {
		return nil, err
	}
	return d.write(ref), nil
}

func relativePath(folder, path string) string {
	folder, _ = filepath.Abs(folder)
	path, _ = filepath.Abs(path)
	if relative, err := filepath.Rel(folder, path); err == nil && !strings.HasPrefix(filepath.ToSlash(relative), "../../") {
		path = relative
	}
	return filepath.ToSlash(path)
}

type draft struct {
	onnx.Options
	file    *onnx.File
	rate    signal.Rate
	columns []string
	// arrays holds the paths of the values that came from files.
	arrays  map[string]string
	signals []draftInput
	// lines are the model stage's settings.
	lines []string
}

type draftInput struct {
	name string
	// steps is how many rows the input takes for each of the model's steps.
	steps, channels int
	columns         []string
	missing         bool
}

func (d *draft) add(guess, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if guess != "" {
		line += "  # GUESS: " + guess
	}
	d.lines = append(d.lines, line)
}

func (d *draft) addCut(key string, tensors []string) {
	if len(tensors) > 0 {
		d.add("", "%s: %s", key, flowList(tensors))
	}
}

func (d *draft) guess() error {
	guess := ""
	if len(d.Carry) == 0 {
		d.Carry, guess = d.file.LikelyCarry(), "these outputs are state, and return to these inputs"
	}
	if len(d.Carry) > 0 {
		d.add(guess, "carry: %s", flowMapping(d.Carry))
	}
	var ports, settings []onnx.Port
	for _, port := range d.file.Inputs() {
		switch {
		case d.Set[port.Name] != nil:
			settings = append(settings, port)
		case slices.Contains(slices.Collect(maps.Values(d.Carry)), port.Name):
		case len(ports) > 0 && d.isSetting(port):
			settings = append(settings, port)
		default:
			ports = append(ports, port)
		}
	}
	if len(ports) == 0 {
		return fault.New(fault.NeedsAxis, "every input of the model is state or fixed, so none is left for a signal")
	}
	axes, guess := map[string]string{}, ""
	d.Axes = maps.Collect(maps.All(d.Axes))
	for _, port := range ports {
		sizes := d.sizes(port)
		axis, stated := d.Axes[port.Name]
		if stated && (axis < -len(sizes) || axis >= len(sizes)) {
			return fault.New(fault.NeedsAxis, "input %q has no axis %d; it is %s", port.Name, axis, shapeText(port))
		}
		if _, clear := d.file.TimeAxis(port.Name); !stated {
			axis = d.likelyAxis(port)
			if axis >= 0 && !clear {
				stated, guess = true, "these axes are time"
			}
		} else {
			axis = (axis + len(sizes)) % len(sizes)
		}
		if stated {
			d.Axes[port.Name], axes[port.Name] = axis, strconv.Itoa(axis)
		}
		d.addSignal(port, axis)
	}
	if areColumns(ports) && len(d.Carry) == 0 && d.Window == 0 && d.signals[0].channels == 1 {
		missing := !slices.ContainsFunc(ports, func(port onnx.Port) bool { return !importer.TakesMissing(d.file, port.Name) })
		d.signals = []draftInput{{name: "features", steps: 1, channels: len(ports), columns: portNames(ports), missing: missing}}
	}
	if len(axes) > 0 {
		d.add(guess, "axes: %s", flowValues(axes))
	}
	d.addSettings(settings)
	d.addShapes(ports)
	return nil
}

// sizes returns an input's shape, as the options or else the model state it.
func (d *draft) sizes(port onnx.Port) []int {
	shape, given := d.Shapes[port.Name]
	if !given {
		return sizesOf(port)
	}
	shape = slices.Clone(shape)
	if axis := slices.Index(shape, pulse.Time); axis >= 0 {
		shape[axis] = open
	}
	return shape
}

// isSetting recognises an input of one number, or of one for each signal of a batch.
func (d *draft) isSetting(port onnx.Port) bool {
	sizes := withoutOnes(d.sizes(port))
	_, timed := d.file.TimeAxis(port.Name)
	return len(sizes) == 0 || slices.Equal(sizes, []int{open}) && (!timed || port.Type != pulse.Float32 && lengthName.MatchString(port.Name))
}

func (d *draft) addSettings(ports []onnx.Port) {
	texts, guess := map[string]string{}, ""
	d.Set = maps.Collect(maps.All(d.Set))
	for _, port := range ports {
		if d.Set[port.Name] == nil {
			var value int64
			if sampleRateName.MatchString(port.Name) {
				value = int64(cmp.Or(d.rate.Ceil(), guessedRate))
			} else if lengthName.MatchString(port.Name) {
				value = cmp.Or(int64(d.Window), pastAnySignal)
			}
			d.Set[port.Name], guess = pulse.Ints([]int64{value}), "these inputs are settings; give their values"
		}
		texts[port.Name] = numbersText(d.Set[port.Name])
		if path := d.arrays[port.Name]; path != "" {
			texts[port.Name] = yamlText(path)
		}
	}
	if len(texts) > 0 {
		d.add(guess, "set: %s", flowValues(texts))
	}
}

// addShapes states the shapes that were given. For a size that the model must be told it writes a word,
// so that the file is refused until the user has put the number there.
func (d *draft) addShapes(signals []onnx.Port) {
	var missing map[string][]string
	var needs interface{ MissingShapes() map[string][]string }
	_, err := d.file.Graph(d.Options)
	if errors.As(err, &needs) {
		missing = needs.MissingShapes()
	}
	shapes, guess := map[string]string{}, ""
	for _, port := range d.file.Inputs() {
		switch value, sizes := d.Set[port.Name], d.sizes(port); {
		case port.Shape == nil && sizes != nil:
			shapes[port.Name] = strings.ReplaceAll(listText(sizes), strconv.Itoa(open), "1")
		case slices.ContainsFunc(signals, func(signal onnx.Port) bool { return signal.Name == port.Name }):
		case missing[port.Name] != nil:
			shapes[port.Name], guess = "["+strings.Join(missing[port.Name], ", ")+"]", "replace each SIZE with the size that the model's authors use"
		case value != nil && len(value.Shape) > 1 && slices.Contains(sizes, open):
			shapes[port.Name] = listText(value.Shape)
		case d.Shapes[port.Name] != nil && !slices.Contains(sizes, open):
			shapes[port.Name] = listText(sizes)
		}
	}
	if len(shapes) > 0 {
		d.add(guess, "shapes: %s", flowValues(shapes))
	}
}

var (
	sampleRateName = regexp.MustCompile(`(?i)^(sr|fs|sampl(e|ing)_?rate)$`)
	lengthName     = regexp.MustCompile(`(?i)(^|[^a-z])i?(len|length)s?$`)
	unfitForName   = regexp.MustCompile(`[^\pL\pN_-]+`)
	plainWord      = regexp.MustCompile(`^[\pL_/][\pL\pN_./-]*$`)
)

// likelyAxis returns an input's time axis, or -1 if it seems to take one row at each step.
func (d *draft) likelyAxis(port onnx.Port) int {
	sizes := d.sizes(port)
	if axis, clear := d.file.TimeAxis(port.Name); clear {
		return axis
	}
	if axis := slices.Index(sizes, d.Window); axis >= 0 {
		return axis
	}
	if size := importer.FrameSize(port); importer.TakesFrames(d.file) && size > 0 {
		// A long vector is more likely sound than features.
		const minSound = 4000
		if d.Hop > 0 || !d.rate.Known() && size >= minSound {
			return importer.WindowAxis(port)
		}
		return importer.AxisAtRate(port, d.rate.Ceil())
	}
	for axis := len(sizes) - 1; axis > 0; axis-- {
		if sizes[axis] == open {
			return axis
		}
	}
	if len(d.Carry) > 0 || len(fixedSizes(sizes)) == 0 {
		return -1
	}
	return slices.Index(sizes, slices.Max(sizes))
}

func (d *draft) addSignal(port onnx.Port, axis int) {
	sizes, in := d.sizes(port), draftInput{name: d.freeName(importer.ShownName(port), "signal"), steps: 1, missing: importer.TakesMissing(d.file, port.Name)}
	if first := d.signals == nil; first && axis < 0 && len(d.Carry) == 0 {
		d.add("each row is one call", "mode: step")
	} else if first && axis >= 0 && (d.Window > 0 || sizes[axis] != open || len(d.Carry) > 0) {
		const guessedWindow = 512
		window, guess := d.Window, ""
		if window == 0 {
			window, guess = sizes[axis], "the rows that the model takes at once"
		}
		if guess != "" && window != open && len(d.Carry) == 0 && !importer.HasVariables(d.file) {
			d.add("", "# The export fixed the length, so each window runs alone. To stream it, export a symbolic time axis.")
		}
		if window == open {
			window = guessedWindow
		}
		d.Window = window
		d.add(guess, "window: %d", window)
		d.add(map[bool]string{true: "the rows from one window to the next"}[d.Hop == 0], "hop: %d", cmp.Or(d.Hop, window))
	}
	if axis >= 0 {
		in.steps, _ = multipleOf(port, axis)
		if sizes[axis] != open {
			in.steps = sizes[axis]
		}
		sizes = slices.Delete(sizes, axis, axis+1)
	}
	in.channels = product(fixedSizes(sizes))
	d.signals = append(d.signals, in)
}

func (d *draft) freeName(name, fallback string) string {
	name = unfitForName.ReplaceAllString(name, "_")
	if !plainWord.MatchString(name) || name == "status" {
		name = fallback
	}
	for name == "model" || slices.ContainsFunc(d.signals, func(in draftInput) bool { return in.name == name }) {
		name += "_"
	}
	return name
}

func (d *draft) write(ref string) []byte {
	var out strings.Builder
	out.WriteString("version: 1\ninputs:\n")
	var names []string
	lead := d.signals[0]
	rate := cmp.Or(d.rate, signal.Rate{Count: map[bool]int{true: guessedRate, false: 100}[lead.channels == 1]})
	if !d.rate.Known() && len(d.signals) > 1 && rate.Count%lead.steps != 0 {
		rate.Count = lead.steps
	}
	for _, in := range d.signals {
		names = append(names, yamlText(in.name))
		fmt.Fprintf(&out, "  %s:\n    %s", yamlText(in.name), rateLine(rate.Times(int64(in.steps), int64(lead.steps))))
		if !d.rate.Known() {
			out.WriteString("  # GUESS: the rows per second that the model was trained on")
		}
		if in.missing {
			out.WriteString("\n    non_finite: missing")
		}
		switch {
		case in.columns != nil:
			fmt.Fprintf(&out, "\n    columns: %s\n", flowList(in.columns))
		case len(d.signals) == 1 && len(d.columns) == in.channels:
			fmt.Fprintf(&out, "\n    columns: %s  # GUESS: the order that the model was trained on\n", flowList(d.columns))
		case in.channels == 1 && rate.Hertz() >= 8000:
			out.WriteString("\n    audio: true  # GUESS: sound, with a full scale of 1\n")
		default:
			fmt.Fprintf(&out, "\n    channels: %d  # or name the CSV columns, as in columns: [x, y, z]\n", in.channels)
		}
	}
	fmt.Fprintf(&out, "stages:\n  model:\n    type: model\n    file: %s\n", yamlText(ref))
	if len(names) > 1 {
		fmt.Fprintf(&out, "    from: [%s]\n", strings.Join(names, ", "))
	}
	for _, line := range d.lines {
		fmt.Fprintf(&out, "    %s\n", line)
	}
	out.WriteString(d.eventsHint() + "outputs:\n")
	d.signals = nil
	for _, port := range d.file.Outputs() {
		if _, carried := d.Carry[port.Name]; !carried {
			name := d.freeName(importer.ShownName(port), "output")
			d.signals = append(d.signals, draftInput{name: name})
			fmt.Fprintf(&out, "  %s: %s\n", yamlText(name), yamlText("model."+importer.ShownName(port)))
		}
	}
	text := out.String()
	if strings.Contains(text, "# GUESS") {
		text = "# Settle each GUESS, then run `pulse check` on this file.\n" + text
	}
	return []byte(text)
}

func (d *draft) eventsHint() string {
	if classes := d.file.Outputs()[0].Classes; classes != nil {
		return "  # For an event whenever the class changes, add this stage, and the line `events: events` to the outputs.\n" +
			"  # The model names its classes: " + flowList(classes.Names) + "\n" +
			"  # events: {type: classify, smoothing: 0.5}\n"
	}
	return "  # To turn scores into events, add a stage such as this, with a label for each score,\n" +
		"  # and the line `events: events` to the outputs:\n" +
		"  # events: {type: classify, labels: [normal, fault], smoothing: 0.5}\n"
}

func flowList(texts []string) string {
	var parts []string
	for _, text := range texts {
		parts = append(parts, yamlText(text))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func yamlText(text string) string {
	if plainWord.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

func flowMapping(pairs map[string]string) string {
	quoted := map[string]string{}
	for key, value := range pairs {
		quoted[key] = yamlText(value)
	}
	return flowValues(quoted)
}

func flowValues(pairs map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		parts = append(parts, yamlText(key)+": "+pairs[key])
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func numbersText(x *pulse.Tensor) string {
	text := listText(x.Ints)
	if x.Type == pulse.Float32 {
		text = listText(x.Floats)
	}
	if x.Len() == 1 {
		return strings.Trim(text, "[]")
	}
	return text
}

func listText[T int | int64 | float32](numbers []T) string {
	return strings.ReplaceAll(fmt.Sprint(numbers), " ", ", ")
}
