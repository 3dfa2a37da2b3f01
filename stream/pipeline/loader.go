package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
	"github.com/pulsed/pulsed/stream/signal"
)

// A loader turns one pipeline file into a graph.
type loader struct {
	*document
	// written is the file without its overrides, or nil.
	written *document
	ctx     context.Context
	origin  origin.Origin
	logger  *slog.Logger
	faults  settings.Faults
	// ticks is the rate at which T grows, and ticksPerSecond the same as a number.
	ticks          signal.Rate
	ticksPerSecond float64
	// finished lists the stages that have been built or found at fault, each after those it reads.
	finished []*part
	noise    map[noiseKey]*pulse.Tensor
	compiler *compiler
}

func readSettings(at origin.Origin, path string, faults *settings.Faults) (*settings.Node, error) {
	file, err := at.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return settings.Read(file, path, faults)
}

// statesFraming reports whether the options say how a bare model meets a signal.
func (o Options) statesFraming() bool {
	return len(o.ONNX.Axes)+len(o.ONNX.Set)+len(o.ONNX.Shapes)+len(o.ONNX.Carry) > 0 || o.ONNX.Window != 0 || o.ONNX.Hop != 0 || o.Rate != 0 || !importer.IsWhole(o.Part)
}

func errFramingStated(path string) error {
	return fault.New(fault.BadOption, "%s is a pipeline, which states its own rate, axes, fixed inputs, state pairs, cuts and windows; "+
		"change one with --override stage.key=value, and give raw input's rate in its --format", origin.Stem(path))
}

// readPipeline returns the settings of a pipeline file, or those that a manifest or a recogniser's folder stands for.
func readPipeline(ctx context.Context, at origin.Origin, path string, opts Options, faults *settings.Faults) (*settings.Node, error) {
	if origin.IsRecogniser(path) {
		return expandRecogniser(at, path, opts, faults)
	}
	root, err := readSettings(at, path, faults)
	if err == nil && isManifest(root) {
		return expandManifest(ctx, at, root, faults)
	}
	expandBuiltins(root, faults)
	return root, err
}

func loadFile(ctx context.Context, at origin.Origin, path string, opts Options) (*Pipeline, error) {
	if opts.statesFraming() {
		return nil, errFramingStated(path)
	}
	l := &loader{ctx: ctx, origin: at, compiler: &compiler{keepPulsed: opts.keepPulsed}, noise: map[noiseKey]*pulse.Tensor{}, logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	root, err := readPipeline(ctx, at, path, opts, &l.faults)
	if err != nil {
		return nil, err
	}
	if version := root.Get("version"); version != nil && version.Float() > fileVersion {
		// Its other keys may be sound in that version.
		l.faults.Add(version.Place, "version: found %v; expected %d, the latest that this build reads", version, fileVersion)
		return nil, l.faults.Err()
	}
	l.written = readDocument(root, &settings.Faults{})
	if err := applySearchOptions(root, path, opts); err != nil {
		return nil, err
	}
	for _, assignment := range opts.Overrides {
		override(root, assignment, &l.faults)
	}
	l.document = readDocument(root, &l.faults)
	if l.document == nil {
		return nil, l.faults.Err()
	}
	if strings.EqualFold(filepath.Ext(path), ".json") {
		l.requireFrom(&l.faults)
	}
	if opts.Phrases != "" {
		l.tap([]string{"phrases"})
	}
	l.tap(opts.Taps)
	l.declareInputs()
	for _, p := range l.stages {
		l.build(p)
		if ctx.Err() != nil {
			return nil, fault.Wrap(ctx.Err(), fault.Unreadable, "loading %s", path)
		}
	}
	if opts.progress {
		l.addProgress()
	}
	return l.compile(cmp.Or(l.Text("name"), origin.Stem(path)))
}

// find resolves "name" or "name.port", and builds that stage if it stands further down.
// It fails silently for a part that has reported its own fault.
func (l *loader) find(ref *settings.Node, subject string) (link, bool) {
	name, port, hasPort := strings.Cut(ref.Text, ".")
	p := l.byName[name]
	if p == nil {
		known := slices.Collect(maps.Keys(l.byName))
		l.faults.Add(ref.Place, "%s: found %v; expected one of %s%s", subject, ref, fault.Alternatives(name, known), fault.NearestHint(name, known))
		return link{}, false
	}
	l.build(p)
	if p.graph != nil && !slices.Contains(l.finished, p) {
		l.faults.Add(ref.Place, "%s: found %s, which depends on this stage; expected no loop, and a stage with no `from` reads the one above it", subject, name)
		return link{}, false
	}
	var names []string
	for i, s := range p.signals {
		if !hasPort || ((s.port == port || s.alias == port) && port != "") {
			return link{p, i}, true
		}
		names = append(names, strings.TrimSuffix(name+"."+s.port, "."))
	}
	if p.signals != nil {
		l.faults.Add(ref.Place, "%s: found %v; expected one of %s", subject, ref, fault.Alternatives(ref.Text, names))
	}
	return link{}, false
}

func (l *loader) build(p *part) {
	if p.kind == nil || p.graph != nil {
		return
	}
	defer func() { l.finished = append(l.finished, p) }()
	s := &stage{part: p, loader: l}
	p.graph = pulse.NewGraph()
	p.graph.Label(p.name)
	if p.kind.check != nil {
		p.kind.check(s)
	}
	if least, most := max(p.kind.least, 1), max(p.kind.most, 1); p.from != nil && (len(p.from) < least || len(p.from) > most) {
		s.fault("from", "found %d signals to read; expected `from` to list %s", len(p.from), between(least, most))
	}
	for i, ref := range p.from {
		source, found := l.find(ref, p.name+".from")
		if !found {
			continue
		}
		x := source.signals[source.index]
		if (x.Type == pulse.Events) != p.kind.events || x.TimeAxis() != 0 {
			l.faults.Add(ref.Place, "%s: found %v in %s; expected %s", p.name, x, ref.Text, map[bool]string{true: "events", false: "rows of numbers"}[p.kind.events])
			continue
		}
		x.Wire = p.graph.Source(strconv.Itoa(i), x.Fact)
		p.reads, s.in = append(p.reads, source), append(s.in, x)
	}
	if !p.sound || len(s.in) == 0 || len(s.in) < len(p.from) {
		return
	}
	first := p.kind.build(s, s.in[0])
	if !p.sound || s.failed("", p.graph.Err()) {
		return
	}
	for i, out := range append([]series{first}, s.further...) {
		p.signals = append(p.signals, out.tidy())
		p.graph.Output(strconv.Itoa(i), p.signals[i].Wire)
	}
}

func between(least, most int) string {
	if least == most {
		return strconv.Itoa(least)
	}
	return fmt.Sprintf("%d to %d", least, most)
}

// assemble joins the stages that the outputs need, and returns the parts that it used.
func (l *loader) assemble(outputs []link, names []string) (*pulse.Graph, map[*part][]*pulse.Wire) {
	g, wires := pulse.NewGraph(), map[*part][]*pulse.Wire{}
	for _, p := range l.inputs {
		if p.signals != nil {
			wires[p] = []*pulse.Wire{g.Source(p.name, p.signals[0].Fact)}
		}
	}
	var wireOf func(link) *pulse.Wire
	wireOf = func(to link) *pulse.Wire {
		if wires[to.part] == nil {
			var inputs []*pulse.Wire
			for _, source := range to.reads {
				inputs = append(inputs, wireOf(source))
			}
			wires[to.part] = g.Inline(to.graph, inputs...)
		}
		return wires[to.part][to.index]
	}
	for i, out := range outputs {
		g.Output(names[i], wireOf(out))
	}
	return g, wires
}

func (l *loader) compile(name string) (*Pipeline, error) {
	p := &Pipeline{Name: name}
	var outputs []link
	var names []string
	for _, out := range l.outputs {
		if slices.Contains(names, out.name) {
			l.faults.Add(out.ref.Place, "found that an output is named %s already; expected each name once", out.name)
		} else if source, found := l.find(out.ref, "outputs"); found {
			outputs, names = append(outputs, source), append(names, out.name)
			p.Outputs = append(p.Outputs, Output{Audio: source.signals[source.index].audio, Classes: source.classes()})
		}
	}
	if l.faults.Len() > 0 {
		l.blame(cannotStream)
		return nil, l.faults.Err()
	}
	p.channelNames = channelNamesOf(outputs)
	graph, used := l.assemble(outputs, names)
	graph.Identity = identityOf(l.spell(used, structureOf))
	pulse.SetEarlierIdentities(graph, l.earlierIdentities(used))
	for _, each := range l.stages {
		if used[each] == nil {
			l.logger.Warn("no output depends on this stage, so it does not run", "stage", each.name, "at", each.place.String())
		} else if each.kind.name == "tail" {
			p.tails = append(p.tails, each.name)
		}
	}
	var err error
	p.Model, err = l.compiler.compile(graph, l.stageGraphs()...)
	if err != nil {
		l.blame(cannotCompile)
		if l.faults.Len() == 0 {
			l.faults.AddError(l.outputs[0].ref.Place, "outputs", err) // each is sound alone
		}
		return nil, l.faults.Err()
	}
	(*plan.Model)(p.Model).SetPrefill(l.prefillOf(graph, outputs))
	for _, in := range l.inputs {
		p.Inputs, p.Columns = append(p.Inputs, l.streamInput(in)), append(p.Columns, in.Node("columns").Texts())
	}
	p.Graph = graph
	return p, nil
}

func (l *loader) stageGraphs() (graphs []*pulse.Graph) {
	for _, p := range l.finished {
		graphs = append(graphs, p.graph)
	}
	return graphs
}
