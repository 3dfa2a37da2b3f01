package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/pulse/sym"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// severalFiles reads a file for each input, from the same moment. As in the service, an input that may
// be absent is silent past its end, and ends with the others.
type severalFiles struct {
	session *session
	lanes   []lane
	ended   bool
}

// A lane is one input with its file.
type lane struct {
	source source // nil if no file is given
	path   string
	port   pulse.Port
	// unit is its rows in the shortest stretch that is whole rows of every input.
	unit        int
	held        *pulse.Tensor
	mayBeAbsent bool
	ended       bool
	// origin is the time of its first reading, if the file states that.
	origin timestamp.Time
	// read counts its rows, and silent those that stood in for them.
	read, silent int64
}

// hasFileForEachInput is false for one plain path, which holds all the inputs, unless the others may be absent.
func (s *session) hasFileForEachInput() bool {
	if len(s.More) > 0 || s.namedInput(s.Input) >= 0 {
		return true
	}
	return s.arrays == nil && len(s.in) > 1 && len(s.Columns[0]) == 0 && !slices.ContainsFunc(s.in[1:], s.isWaitedFor)
}

func (s *session) isWaitedFor(port pulse.Port) bool {
	return s.Inputs[slices.Index(names(s.in), port.Name)].SilentAfter == 0
}

// namedInput returns the input that an argument such as "far=speaker.wav" names, or -1.
func (s *session) namedInput(argument string) int {
	name, _, named := strings.Cut(argument, "=")
	if !named || len(s.in) == 1 {
		return -1
	}
	return slices.Index(names(s.in), name)
}

// pathsByInput gives the files without a name to the other inputs, in order. An input with none gets "".
func (s *session) pathsByInput() ([]string, error) {
	paths, unnamed := make([]string, len(s.in)), []string{}
	for _, argument := range slices.Concat([]string{s.Input}, s.More) {
		switch i := s.namedInput(argument); {
		case i < 0:
			unnamed = append(unnamed, argument)
		case paths[i] != "":
			return nil, fault.New(fault.BadOption, "input %q is given two files", s.in[i].Name)
		default:
			_, paths[i], _ = strings.Cut(argument, "=")
		}
	}
	for i, port := range s.in {
		if paths[i] == "" && len(unnamed) > 0 {
			paths[i], unnamed = unnamed[0], unnamed[1:]
		}
		if paths[i] == "" && s.isWaitedFor(port) {
			return nil, fault.New(fault.BadOption, "input %q has no file; give one for each of %s, in that order or as NAME=FILE", port.Name, strings.Join(names(s.in), ", "))
		}
		if paths[i] == "-" && slices.Contains(paths[:i], "-") {
			return nil, fault.New(fault.BadOption, "standard input can feed only one input")
		}
	}
	if len(unnamed) > 0 {
		return nil, fault.New(fault.BadOption, "no input is left for %s; the model has only %s", unnamed[0], strings.Join(names(s.in), ", "))
	}
	return paths, nil
}

func (s *session) openSeveral(ctx context.Context) error {
	paths, err := s.pathsByInput()
	if err != nil {
		return err
	}
	s.Input, s.More = paths[0], paths[1:]
	unit := int64(1)
	for _, port := range s.in {
		unit *= port.Per / sym.GCD(unit, port.Per)
	}
	files := &severalFiles{session: s}
	for i, port := range s.in {
		l := lane{path: paths[i], port: port, unit: int(unit / port.Per * port.Rows), held: feed.Empty(port), mayBeAbsent: !s.isWaitedFor(port), ended: paths[i] == ""}
		if !l.ended {
			err = s.openLane(ctx, i, &l)
		}
		files.lanes = append(files.lanes, l)
		if err != nil {
			files.close()
			return err
		}
	}
	files.meetByDates()
	s.source = files
	return nil
}

// openLane reads a file as if the model had only the given input. One whose readings have times is read at once.
func (s *session) openLane(ctx context.Context, input int, l *lane) error {
	one, narrowed := *s, *s.Pipeline
	narrowed.Inputs, narrowed.Columns = s.Inputs[input:input+1], s.Columns[input:input+1]
	one.Pipeline, one.in, one.Input, one.More, one.live = &narrowed, s.in[input:input+1], l.path, nil, nil
	if input != slices.IndexFunc(s.in, s.isWaitedFor) {
		one.Progress = func(float64) {}
	}
	file, err := one.openSignal(ctx, s.Columns[input])
	if err != nil {
		return err
	}
	l.source, s.live = file, cmp.Or(one.live, s.live)
	if err := one.connectFile(ctx, file); err != nil || one.log == nil {
		return fault.Wrap(err, fault.InputShape, "%s", file.name())
	}
	rows, err := one.log.gather(ctx, false)
	if err != nil {
		return err
	}
	if len(one.log.devices) > 1 || one.log.notices[convert.Restart] > 0 {
		return fault.New(fault.InputShape, "%s has several devices or a long gap, and a file for one input must be one unbroken signal; put all the inputs' columns in one file", l.path)
	}
	l.source, l.held, l.read, l.ended = one.log, rows[0], int64(rows[0].Shape[0]), true
	if len(one.log.devices) == 1 {
		l.origin = one.log.devices[0].Stamp(0)
	}
	return nil
}

// meetByDates cuts files whose readings have dates to the time that they share.
func (f *severalFiles) meetByDates() {
	if slices.ContainsFunc(f.lanes, func(l lane) bool { return !l.origin.Dated || l.mayBeAbsent || l.source.rate() == 0 }) {
		return
	}
	start := slices.MaxFunc(f.lanes, func(a, b lane) int { return cmp.Compare(a.origin.Nanos, b.origin.Nanos) }).origin.Nanos
	units := math.MaxInt
	for i := range f.lanes {
		l := &f.lanes[i]
		l.take(int(min(math.Round(float64(start-l.origin.Nanos)/1e9*l.source.rate()), float64(l.rows()))))
		units = min(units, l.rows()/l.unit)
	}
	for i := range f.lanes {
		l := &f.lanes[i]
		if l.held = l.take(units * l.unit); int64(l.rows()) < l.read {
			f.session.Warn(fmt.Sprintf("%s: %d rows lie outside the time that the other inputs cover, and are left out", l.path, l.read-int64(l.rows())))
		}
	}
}

func (l *lane) rows() int { return l.held.Shape[0] }

// fill reads until the lane holds so many rows, or its file ends.
func (l *lane) fill(rows int) error {
	for !l.ended && l.rows() < rows {
		pieces, err := l.source.next()
		if l.ended = errors.Is(err, errEnd); l.ended {
			break
		} else if err != nil {
			return err
		}
		feed.Append(l.held, asOutput(0, pieces[0]))
		l.read += int64(pieces[0].Shape[0])
	}
	return nil
}

// take returns so many rows, with silence past those that it holds.
func (l *lane) take(rows int) *pulse.Tensor {
	taken, held := pulse.NewTensor(l.held.Type, slices.Concat([]int{rows}, l.held.Shape[1:])...), min(rows, l.rows())
	l.held.Floats, l.held.Ints = l.held.Floats[copy(taken.Floats, l.held.Floats):], l.held.Ints[copy(taken.Ints, l.held.Ints):]
	l.held.Shape[0] -= held
	l.silent += int64(rows - held)
	return taken
}

func (f *severalFiles) next() ([]*pulse.Tensor, error) {
	if f.ended {
		return nil, errEnd
	}
	units, err := f.nextUnits()
	if err != nil {
		return nil, err
	}
	pieces := make([]*pulse.Tensor, len(f.lanes))
	for i := range f.lanes {
		l := &f.lanes[i]
		if err := l.fill(units * l.unit); err != nil {
			return nil, err
		}
		pieces[i] = l.take(units * l.unit)
	}
	if f.ended {
		return pieces, f.warnOfLengths()
	}
	return pieces, nil
}

// nextUnits returns how far all the inputs that are waited for can go. A last unit that is not whole is filled up.
func (f *severalFiles) nextUnits() (units int, _ error) {
	var shortest, longest *lane
	for i := range f.lanes {
		l := &f.lanes[i]
		if l.mayBeAbsent {
			continue
		}
		if err := l.fill(l.unit + 1); err != nil {
			return 0, err
		}
		if shortest == nil || l.rows()/l.unit < shortest.rows()/shortest.unit {
			shortest = l
		}
		if longest == nil || l.rows()*longest.unit > longest.rows()*l.unit {
			longest = l
		}
	}
	if units = shortest.rows() / shortest.unit; units > 0 {
		return units, nil
	}
	f.ended = true
	switch {
	case longest.rows() == 0:
		return 0, nil
	case longest.rows() < longest.unit || longest.rows() == longest.unit && shortest.rows() > 0:
		return 1, nil
	case f.session.live != nil && f.session.live.wasInterrupted():
		return 0, nil
	}
	return 0, fault.New(fault.InputLength, "%s ends after %d rows of input %q, and %s goes on; cut them to one length, or give the input `absent: silent` in a pipeline file",
		shortest.path, shortest.read, shortest.port.Name, longest.path)
}

func (f *severalFiles) warnOfLengths() error {
	for i := range f.lanes {
		l := &f.lanes[i]
		if !l.mayBeAbsent {
			continue
		}
		if err := l.fill(l.unit + 1); err != nil {
			return err
		}
		switch {
		case l.source == nil:
			f.session.Warn(fmt.Sprintf("input %q has no file; silence stands in for it", l.port.Name))
		case l.silent > int64(l.unit):
			f.session.Warn(fmt.Sprintf("%s ends early; silence stands in for the last %d rows of input %q", l.path, l.silent, l.port.Name))
		case l.rows() > l.unit:
			f.session.Warn(fmt.Sprintf("%s is longer than the other inputs, and its rest is left out", l.path))
		}
	}
	return nil
}

func (f *severalFiles) rate() float64 {
	if first := f.lanes[0].source; first != nil {
		return first.rate()
	}
	return stream.RateOf(f.session.Inputs[0]).Hertz()
}

func (f *severalFiles) close() {
	for _, l := range f.lanes {
		if l.source != nil {
			l.source.close()
		}
	}
}
