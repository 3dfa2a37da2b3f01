package stream

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/naming"
	"github.com/pulsed/pulsed/stream/signal"
)

// maxUpsampling bounds how much work and memory a small message can ask for.
const maxUpsampling = 8

// maxExact is the last of the integers that a float32 holds with none missing.
const maxExact = 1 << 24

// setup is what all the streams of one model share. Only a Sequencer changes it, between batches.
type setup struct {
	Config
	model   *pulse.Model
	inputs  []inputPort
	outputs []outputPort
	outlets []convert.Outlet // one for each output
	// hop is the model's, and rowBytes the size of a row of the first input in its default format.
	hop, rowBytes int64
	// tick is the events' time that passes in one second of a converter, which without a rate is a row.
	tick float64
	// keepsSilent says that silence ends no stream: the model reads a sensor, and no idle time was given.
	keepsSilent bool
	shared      atomic.Pointer[sharedSettings]
	hasAbsent   bool // an input may be absent
	endings     endings
}

type inputPort struct {
	Input
	name  string
	width int
	ints  bool
	unit  int64 // its rows in the shortest stretch that is whole rows of every input

	needsRate bool
}

type outputPort struct {
	name, shape string
	events      bool
	period      float64 // the events' time from one row to the next
}

func newSetup(model *pulse.Model, config Config) (*setup, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	s := &setup{Config: config, model: model}
	if err := s.describeInputs(); err != nil {
		return nil, err
	}
	if err := s.setTable(config.Settings); err != nil {
		return nil, err
	}
	s.setLimits(config.Limits)
	s.hop, s.rowBytes = int64(model.Hop()), frameBytes(s.inputs[0].defaultFormat())
	if err := s.checkDefaultFormat(s.Format); err != nil {
		return nil, err
	}
	s.tick = 1
	if s.inputs[0].Rate == 0 {
		s.tick = cmp.Or(model.Seconds(1), 1)
	}
	for _, port := range model.Outputs() {
		if port.Name == StatusOutput || !naming.Literal(port.Name) {
			return nil, badPortName("output", port.Name)
		}
		sizes := make([]string, len(port.Row))
		for i, size := range port.Row {
			sizes[i] = strconv.Itoa(size)
		}
		period := s.tick * s.inputs[0].secondsAt(port.Per) / float64(max(port.Rows, 1))
		s.outputs = append(s.outputs, outputPort{port.Name, cmp.Or(strings.Join(sizes, ","), "1"), port.Type == pulse.Events, period})
	}
	return s, s.describeOutlets()
}

// checkDefaultFormat refuses at the start what would fail every stream.
func (s *setup) checkDefaultFormat(text string) error {
	for i := 0; text != "" && i < len(s.inputs); i++ {
		if err := new(inlet).checkFormat(text, &s.inputs[i], &s.Limits); err != nil {
			return fault.New(fault.BadOption, "the default format: %s", fault.Text(err))
		}
	}
	return nil
}

// setLimits takes resolved limits, and fills in the idle time.
func (s *setup) setLimits(limits Limits) {
	s.keepsSilent = limits.Idle == 0 && slices.ContainsFunc(s.inputs, func(port inputPort) bool { return !port.Audio })
	s.Limits, s.Limits.Idle = limits, limits.IdleTime()
}

func (s *setup) describeInputs() error {
	ports, declared := s.model.Inputs(), s.Inputs
	if len(declared) == 0 {
		declared = make([]Input, len(ports))
	}
	if len(declared) != len(ports) {
		return fault.New(fault.BadOption, "%d inputs are declared, and the model has %d", len(declared), len(ports))
	}
	for i, port := range ports {
		if len(ports) > 1 && (port.Name == StatusOutput || !naming.Literal(port.Name)) {
			return badPortName("input", port.Name)
		}
		if declared[i].Rate < 0 || declared[i].Per < 0 || declared[i].FillGaps < 0 {
			return fault.New(fault.BadOption, "input %q has a negative rate or gap length", port.Name)
		}
		s.inputs = append(s.inputs, inputPort{declared[i], port.Name, port.Width(), port.Type != pulse.Float32, UnitRows(ports, i), NeedsRate(s.model, declared[i])})
	}
	s.hasAbsent = slices.ContainsFunc(s.inputs, func(port inputPort) bool { return port.mayBeAbsent() })
	if s.firstLead() < 0 {
		return fault.New(fault.BadOption, "every input may be absent; the stream needs one that is waited for")
	}
	return nil
}

func badPortName(kind, name string) error {
	return fault.New(fault.BadPortName, "the %s %q cannot be part of a subject; rename it in a pipeline file or in the model: "+
		"a name has no space, '.', '*' or '>', and is not %q", kind, name, StatusOutput)
}

func (s *setup) inputNames() []string {
	names := make([]string, len(s.inputs))
	for i, port := range s.inputs {
		names[i] = port.name
	}
	return names
}

func (s *setup) inputIndex(name string) (int, error) {
	if name == "" && len(s.inputs) == 1 {
		return 0, nil
	}
	if i := slices.IndexFunc(s.inputs, func(port inputPort) bool { return port.name == name }); i >= 0 {
		return i, nil
	}
	names := s.inputNames()
	if name == "" {
		return 0, fault.New(fault.UnknownInput, "the model has several inputs; end the subject with one of %s", strings.Join(names, ", "))
	}
	return 0, fault.New(fault.UnknownInput, "the model has no input %.80q; name one of %s", name, fault.Alternatives(name, names))
}

func (p *inputPort) rate() signal.Rate { return RateOf(p.Input) }

func (p *inputPort) target() convert.Target {
	target := TargetOf(p.Input, p.width)
	target.Whole, target.NeedsRate = p.ints, p.needsRate
	return target
}

// checkWhole refuses the samples that an input of integers would have to round.
func (p *inputPort) checkWhole(samples []float32) error {
	if !p.ints {
		return nil
	}
	for _, sample := range samples {
		if value := float64(sample); !convert.NonFinite(sample) && (value != math.Trunc(value) || math.Abs(value) > maxExact) {
			return fault.New(fault.InputShape, "input %q takes integers, and a sample is %v; send whole numbers up to 2^24, as f32le", p.name, sample)
		}
	}
	return nil
}

func (p *inputPort) defaultFormat() signal.Format {
	format := signal.WithRate(signal.Format{Encoding: signal.F32LE, Channels: p.width}, p.rate())
	if p.Audio {
		format.Encoding = signal.S16LE
	}
	return format
}

// format reads a message's format, fills in what it leaves out, and holds it to the limits.
func (p *inputPort) format(text string, limits *Limits) (signal.Format, error) {
	if text == "" {
		return p.defaultFormat(), nil
	}
	format, err := signal.ParseFormat(text)
	if err != nil {
		return format, err
	}
	if format.Encoding == signal.JSON && p.mayBeAbsent() {
		return format, fault.New(fault.BadFormat, "input %q may be absent, so it is placed by its offsets; send it as samples", p.name)
	}
	rate, own := cmp.Or(signal.RateOf(format), p.rate()), p.rate()
	format.Channels = cmp.Or(format.Channels, p.width)
	format = signal.WithRate(format, rate)
	if most := max(limits.Channels, p.width); format.Channels > most {
		return format, fault.New(fault.BadChannels, "the signal has %d channels, and the limit is %d", format.Channels, most)
	}
	switch most := max(limits.Rate, own.Ceil()); {
	case rate.Ceil() > most:
		err = fault.New(fault.BadRate, "the rate is %v Hz, and the limit is %d", rate, most)
	case rate.Hertz()*maxUpsampling < own.Hertz():
		err = fault.New(fault.BadRate, "the rate is %v Hz, under 1/%d of the model's %v", rate, maxUpsampling, own)
	}
	return format, err
}

// checkAssumedRate refuses a format that leaves out a rate which is unlikely to be the model's.
func (p *inputPort) checkAssumedRate(text string) error {
	format, _ := signal.ParseFormat(text) // No format at all assumes nothing.
	return convert.CheckAssumedRate(format, p.rate())
}

func source(format signal.Format) convert.Source {
	return convert.Source{Rate: signal.RateOf(format), Channels: format.Channels}
}

// frameBytes is at least 1, also for JSON, whose frames have no fixed size.
func frameBytes(format signal.Format) int64 {
	return int64(max(format.Encoding.Size()*format.Channels, 1))
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
