package pipeline

import (
	"cmp"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/settings"
)

const maxFrame = 1 << 20

var modelStage = stageKind{
	name: "model", most: 16,
	doc: "Runs an ONNX or [TFLite](model-formats.md#tflite) model. `from` lists one signal for each input that is neither `set` nor state, in the model's order. " +
		"The stage's name stands for its first output, and `stage.output` for any.",
	fields: settings.Fields{
		key("file", settings.Text(), required, "A path, from the pipeline's folder; a URL; or `<model>/<file>` in the models folder."),
		key("cut_inputs", settings.OneOrMore(settings.Text()), "", "Tensors that become the model's first inputs, so that only [a part](model-formats.md#running-a-part-of-a-model) of it runs."),
		key("cut_outputs", settings.OneOrMore(settings.Text()), "", "Tensors that become its outputs, beside those in `carry`."),
		key("mode", settings.Choice("sequence", "step", "window"), "", "How the model meets the signal. The default is `step` with `carry`, else `window` with `window`, else `sequence`. A TFLite file of fixed shape takes a frame from each row, or else from each window that fits."),
		key("axes", settings.TableOf(settings.Int(-limit.Rank, limit.Rank)), "", "The time axis of each input where that is not clear from the model."),
		key("set", settings.TableOf(fixedValue), "", "Fixed values of inputs, or initial values of state. One number fills the input. A file is found as `file` is."),
		key("shapes", settings.TableOf(settings.ListOf(settings.Int(1, limit.RowElements), 0, limit.Rank)), "", "Shapes of inputs, in place of those that the model declares. State needs one if it has a symbolic size that is no batch."),
		key("carry", settings.TableOf(settings.Text()), "", "For each output that is state, the input that takes it at the next step."),
		key("reset_every", settings.Int(0, 1e12), "0", "Returns carried state, or that of a sequence model's recurrent layers, to its start after so many samples of the first input. 0 is never."),
		key("window", settings.Int(1, maxFrame), "", "Rows that the model takes at once."),
		key("hop", settings.Int(1, maxFrame), "", "Rows from one window to the next. The default is `window`."),
		key("padded", settings.Bool(), "false", paddedDoc),
		key("prefill", settings.AnyNumber(), "", "Fills the window with this value before the signal, so that results [start with the first hop](pipelines.md#starting-at-once)."),
		key("prefill_noise", settings.Number(0, 1e30), "", "Fills it with the rows that reach this stage when the pipeline's inputs are white noise of this peak."),
		key("mute", settings.Int(0, 1<<30), "0", "Gives zeros in place of so many first rows of each output."),
		key("rate", rateType, "", "The rows per second that the model was trained on. Another rate is a fault."),
		periodField,
		key("audio", settings.Bool(), "", "The outputs are sound. The default is true for an output that has the rate and width of an input that is sound."),
	},
	later: []string{"prefill", "prefill_noise", "mute"},
	check: checkModel,
	build: buildModel,
}

func modeOf(s *stage) string {
	switch {
	case s.Has("mode"):
		return s.Text("mode")
	case s.Has("carry"):
		return "step"
	case s.Has("window"):
		return "window"
	}
	return "sequence"
}

// checkFraming judges the settings that depend on the mode. That of a model which takes frames is
// settled only once its signal is known.
func checkFraming(s *stage, signalKnown bool) {
	if s.file != nil && importer.TakesFrames(s.file) && !signalKnown {
		return
	}
	if s.Has("hop") && !s.Has("window") {
		s.fault("hop", "found it without window; expected both or neither")
	}
	if s.Float("reset_every") != 0 && !s.Has("carry") && modeOf(s) != "sequence" && (s.file == nil || !importer.HasVariables(s.file)) {
		s.fault("reset_every", "found it without carry or mode: sequence; expected both or neither")
	}
}

func checkModel(s *stage) {
	if s.sound {
		defer checkFraming(s, false)
	}
	if sound, mode := s.sound, modeOf(s); sound {
		for _, rule := range []struct {
			key, needs string
			met        bool
		}{
			{"padded", "window", s.Has("window")},
			{"prefill", "window", s.Has("window")},
			{"prefill_noise", "window", s.Has("window")},
			{"mode", "window", mode != "window" || s.Has("window")},
			{"carry", "mode: step", mode == "step"},
			{"window", "mode: step or window", mode != "sequence"},
		} {
			if s.Has(rule.key) && !rule.met {
				s.fault(rule.key, "found it without %s; expected both or neither", rule.needs)
			}
		}
	}
	checkPrefill(s)
	readArrays(s)
	if !s.Has("file") {
		return
	}
	at, path, found := s.resolve("file")
	if !found {
		return
	}
	var err error
	s.file, err = at.ReadModel(path, importer.KeepingState(partOf(s), carryOf(s)))
	if s.failed("file", err) {
		return
	}
	s.dependsOn(s.file.Hash())
	for _, key := range []string{"axes", "set", "shapes"} {
		for _, entry := range s.Node(key).Entries {
			checkPort(s, key, entry.Key, "inputs", s.file.Inputs())
		}
	}
	for _, entry := range s.Node("carry").Entries {
		checkPort(s, "carry", entry.Key, "outputs", s.file.Outputs())
		checkPort(s, "carry", entry.Value, "inputs", s.file.Inputs())
	}
}

func checkPort(s *stage, key string, name *settings.Node, side string, ports []onnx.Port) {
	if names := portNames(ports); !slices.Contains(names, importer.OwnName(ports, name.Text)) {
		s.sound = false
		s.loader.faults.Add(name.Place, "%s.%s: found %v; expected one of the model's %s, nearest first: %s", s.name, key, name, side, fault.Alternatives(name.Text, names))
	}
}

func portNames(ports []onnx.Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

// A binding ties the signals of a stage to the inputs of its model.
type binding struct {
	*stage
	onnx.Options
	// ports are the inputs that take a signal, in the order of stage.in.
	ports []onnx.Port
	// in and from are the stage's, unless its one signal is split among the inputs.
	in   []series
	from []*settings.Node
}

func bind(s *stage) *binding {
	b := &binding{stage: s, in: s.in, from: s.from, Options: onnx.Options{
		Axes: map[string]int{}, Set: map[string]*pulse.Tensor{}, Shapes: map[string][]int{}, Lengths: map[string]pulse.Dim{}, Carry: carryOf(s),
	}}
	for _, entry := range s.Node("axes").Entries {
		b.Axes[entry.Key.Text] = int(entry.Value.Float())
	}
	for _, entry := range s.Node("shapes").Entries {
		b.Shapes[entry.Key.Text] = settings.Numbers[int](entry.Value)
	}
	b.Options = importer.Resolve(s.file, b.Options)
	for _, port := range s.file.Inputs() {
		switch value := cmp.Or(s.Node("set").Get(port.Name), s.Node("set").Get(importer.ShownName(port))); {
		case value == nil && !importer.IsState(b.Options, port.Name):
			b.ports = append(b.ports, port)
		case value != nil:
			b.Set[port.Name] = s.valueFor(port, value)
		}
	}
	b.splitColumns()
	return b
}

func buildModel(s *stage, x series) series { return bind(s).build(x) }

func (b *binding) build(x series) series {
	s := b.stage
	if len(b.ports) != len(b.in) {
		return s.fault("from", "found %d signals; expected %d, for the model's inputs %q%s", len(s.in), len(b.ports), portNames(b.ports), b.advice())
	}
	if s.Has("rate") {
		if rate, known := s.hertz(x); known && math.Abs(rate/s.Float("rate")-1) > 1e-6 {
			s.fault("rate", "found %v Hz arriving from %s; expected %s, so change the input's rate or add a resample stage", rate, s.from[0].Text, s.Text("rate"))
		}
	}
	if importer.TakesFrames(s.file) {
		b.checkOrder()
		b.assumeFraming()
		checkFraming(s, true)
	}
	run := b.framed
	if modeOf(s) == "sequence" {
		run = b.sequence
	}
	var outputs, timeless []series
	for _, out := range run() {
		out.alias = aliasOf(s.file.Outputs(), out.port)
		if out.TimeAxis() < 0 {
			timeless = append(timeless, out)
			continue
		}
		out = s.withClasses(s.muted(out.tidy()))
		out.audio = s.Bool("audio") || (!s.Has("audio") && x.audio && s.rate(out) == s.rate(x) && out.width() == x.width())
		outputs = append(outputs, out)
	}
	outputs = append(outputs, timeless...)
	if len(outputs) == 0 {
		return series{}
	}
	s.further = outputs[1:]
	return outputs[0]
}

// checkOrder refuses signals that have the names of the model's inputs, in another order. TFLite's
// converter shuffles them, so the order in which the model's author wrote them is not the file's.
func (b *binding) checkOrder() {
	var given, wanted []string
	for i, port := range b.ports[:min(len(b.ports), len(b.from))] {
		given, wanted = append(given, b.from[i].Text), append(wanted, importer.ShownName(port))
	}
	if !slices.Equal(given, wanted) && slices.Equal(slices.Sorted(slices.Values(given)), slices.Sorted(slices.Values(wanted))) {
		b.fault("from", "found %s; expected %s, the order of the model's inputs in its file", flowList(given), flowList(wanted))
	}
}

// advice says how inputs that take no signal are accounted for.
func (b *binding) advice() string {
	if len(b.ports) < len(b.in) {
		return ""
	}
	if pairs := b.file.LikelyCarry(); len(pairs) > 0 && len(b.Carry) == 0 {
		return "; pair its state, most likely with carry: " + flowMapping(pairs) + ", or fix an input with `set`"
	}
	if areColumns(b.ports) {
		return "; one signal will do if its `columns` have those names"
	}
	return "; list more in `from`, or fix an input with `set`"
}

func (b *binding) sequence() (outputs []series) {
	wires := make([]*pulse.Wire, len(b.ports))
	for i, port := range b.ports {
		if axis, found := b.timeAxis(port, 0); found {
			wires[i] = b.layOut(i, axis, 1)
			b.Axes[port.Name], b.Lengths[port.Name] = axis, b.in[i].Shape[0]
		}
	}
	if b.sound {
		b.checkMultiples()
	}
	if !b.sound {
		return nil
	}
	model, err := b.loader.compiler.importGraph(b.file, (*onnx.File).Graph, b.Options)
	if b.failed("", err) {
		return nil
	}
	if b.Float("reset_every") > 0 {
		b.resetLayers(model)
	}
	for i, w := range b.graph.Inline(model, wires...) {
		outputs = append(outputs, series{Wire: w, port: model.Outputs()[i].Name})
	}
	return outputs
}

// resetLayers applies reset_every to each layer that recurs along time. Any other layer forgets by itself.
func (b *binding) resetLayers(model *pulse.Graph) {
	found := false
	for _, n := range model.Nodes() {
		if layer, recurs := n.Op.(interface{ ResetEvery(steps int) pulse.Op }); recurs && n.Inputs[0].TimeAxis() == 0 && b.sound {
			n.Op, found = layer.ResetEvery(b.rowsIn("reset_every", series{Wire: n.Inputs[0]})), true
		}
	}
	if !found {
		b.fault("reset_every", "found no RNN, GRU or LSTM along time; expected one to reset")
	}
}

// checkMultiples holds the signals' rates to those that axis names such as 160*T and T declare.
func (b *binding) checkMultiples() {
	first, unit := multipleOf(b.ports[0], b.Axes[b.ports[0].Name])
	for i, port := range b.ports {
		steps, own := multipleOf(port, b.Axes[port.Name])
		if want := b.rate(b.in[0]) * float64(steps) / float64(first); unit != "" && own == unit && math.Abs(b.rate(b.in[i])/want-1) > 1e-9 {
			b.fault("from", "found %s at %v Hz; expected %v Hz, since the model's inputs %q and %q are %s and %s",
				b.from[i].Text, b.rate(b.in[i]), want, b.ports[0].Name, port.Name, shapeText(b.ports[0]), shapeText(port))
		}
	}
}

// framed runs a step or window model.
func (b *binding) framed() (outputs []series) {
	wires, slides := make([]*pulse.Wire, len(b.ports)), modeOf(b.stage) == "window" && !importer.HasVariables(b.file)
	framings, axes := make([]tensor.Framing, len(b.ports)), make([]int, len(b.ports))
	for i, port := range b.ports {
		if !b.Has("window") {
			b.checkSameRate(i)
			wires[i] = b.layOut(i, -1, 0)
			continue
		}
		var found bool
		framings[i] = b.framing(i)
		axes[i], found = b.timeAxis(port, framings[i].Size)
		if found && b.sound {
			b.in[i].Wire = b.prefilled(i, framings[i])
			b.Axes[port.Name], wires[i] = axes[i], b.layOut(i, axes[i], framings[i].Size)
		}
	}
	if !b.sound {
		return nil
	}
	model, err := b.loader.compiler.importGraph(b.file, importer.Body, b.Options)
	if b.failed("", err) {
		return nil
	}
	if slides {
		for i, w := range b.graph.AddAll(submodel.Slide(model, axes[0], framings[0]), wires...) {
			outputs = append(outputs, series{Wire: w, port: model.Outputs()[i].Name})
		}
		return outputs
	}
	for i := range wires {
		if b.Has("window") {
			wires[i] = wires[i].Then(tensor.Frames(axes[i], framings[i])).Then(tensor.MoveAxis(axes[i], 0))
		}
	}
	if b.graph.Err() != nil {
		return nil
	}
	for _, out := range importer.Scan(b.file, model, b.Options, b.rowsIn("reset_every", series{Wire: wires[0]}), wires...) {
		outputs = append(outputs, series{Wire: out.Wire, port: out.Name})
	}
	return outputs
}

func (b *binding) checkSameRate(i int) {
	if b.rate(b.in[i]) != b.rate(b.in[0]) {
		b.fault("from", "found %s at %v Hz; expected %v Hz like %s, since a step takes one row of each", b.from[i].Text, b.rate(b.in[i]), b.rate(b.in[0]), b.from[0].Text)
	}
}

// framing scales the window, which counts rows of the first signal, to another signal.
func (b *binding) framing(i int) tensor.Framing {
	scaled := func(rows int) int {
		exact := float64(rows) * b.rate(b.in[i]) / b.rate(b.in[0])
		if math.Abs(exact-math.Round(exact)) > 1e-9 || exact > limit.RowElements {
			b.fault("window", "found that %d rows of %s are %v of %s; expected a whole number", rows, b.from[0].Text, exact, b.from[i].Text)
		}
		return int(math.Round(exact))
	}
	return tensor.Framing{Size: scaled(b.Int("window")), Hop: scaled(cmp.Or(b.Int("hop"), b.Int("window"))), Padded: b.Bool("padded"), Steady: b.beyond() == dsp.Steady}
}
