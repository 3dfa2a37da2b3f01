package offline

import (
	"cmp"
	"context"
	"errors"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
)

// A gatherer takes all of a file's rows as one signal.
type gatherer struct {
	rows []*pulse.Tensor
	// strict refuses a file that is not one unbroken signal.
	strict bool
}

func (g *gatherer) write(d *device, rows []*pulse.Tensor) error {
	if g.strict && len(d.source.devices) > 1 {
		return d.source.oneDeviceOnly("--whole takes")
	}
	for i, x := range rows {
		feed.Append(g.rows[i], asOutput(i, x))
	}
	return nil
}

func (g *gatherer) notice(d *device, n convert.Notice) error {
	if g.strict && n.Kind == convert.Restart {
		return fault.New(fault.BadOption, "%s: %v, and --whole takes one unbroken signal; run without it", d.title(), n)
	}
	return nil
}

func (l *logSource) oneDeviceOnly(what string) error {
	return fault.New(fault.BadOption, "%s has several devices, and %s one; choose it, as with --device '%s=%.64s'", l.name(), what, l.log.Device, l.devices[0].name)
}

func (l *logSource) gather(ctx context.Context, strict bool) ([]*pulse.Tensor, error) {
	g := &gatherer{strict: strict}
	for _, port := range l.session.in {
		g.rows = append(g.rows, feed.Empty(port))
	}
	return g.rows, l.run(ctx, g)
}

// A streamer runs each device's rows through a stream of its own.
type streamer struct {
	ctx context.Context
	to  Destination
	out *writer
	// fed lists the devices whose rows may wait for a pulse.
	fed    []*device
	writes int
}

// catchUp runs the rows that wait.
func (r *streamer) catchUp() {
	for _, d := range r.fed {
		d.source.current, d.listed = d, false
		d.source.session.drainEarly(d.feeder)
	}
	r.fed = r.fed[:0]
	r.out.pass()
}

func (s *session) streamLog(ctx context.Context, to Destination, out *writer) error {
	l, r := s.log, &streamer{ctx: s.working(ctx), to: to, out: out}
	*s.catchUp = r.catchUp
	if err := l.run(r.ctx, r); err != nil {
		if ctx.Err() == nil {
			r.catchUp() // What came before the fault is still shown.
		}
		return err
	}
	s.warnOfUnusedTable(l.devices)
	for _, l.current = range l.devices {
		d := l.current
		if d.feeder == nil {
			continue
		}
		// One device's short stretch must not cost the results of all the rest.
		if err := d.feeder.Flush(); errors.Is(err, fault.InputLength) && (len(l.devices) > 1 || d.start > 0 || s.live != nil && ctx.Err() != nil) {
			s.Warn(d.title() + ": the last steps are left out: " + fault.Text(err))
		} else if err != nil {
			return err
		}
		if d.feeder.Capped() > 0 {
			s.Warn(d.title() + ": " + phrasesCapped)
		}
		out.endRows()
	}
	return s.finish(ctx, out, len(l.devices) > 0)
}

func (r *streamer) write(d *device, rows []*pulse.Tensor) (err error) {
	l := d.source
	switch {
	case d.feeder != nil:
	case len(l.devices) > 1 && r.to.Watcher != nil:
		return l.oneDeviceOnly("a picture shows")
	case len(l.devices) > 1 && !r.out.holdsDevices():
		return l.oneDeviceOnly("this kind of output, unlike .csv and .jsonl, holds")
	default:
		d.feeder, err = l.session.newFeeder(d.name, r.out)
		if err == nil {
			err = d.feeder.Restart(d.start)
		}
		if err != nil {
			return err
		}
	}
	r.to.showInput(rows)
	const passEvery = 1024
	if r.writes++; r.writes%passEvery == 0 {
		r.out.pass()
	}
	if !d.listed {
		r.fed, d.listed = append(r.fed, d), true
	}
	return cmp.Or(l.session.feed(r.ctx, d.feeder, rows), r.out.err)
}

func (r *streamer) notice(d *device, n convert.Notice) (err error) {
	if d.feeder != nil {
		err = d.feeder.Drain()
	}
	if n.Kind != convert.Restart || err != nil {
		return cmp.Or(err, r.out.err)
	}
	if d.feeder != nil {
		err = d.feeder.Restart(n.Seconds)
		r.out.endRows()
	}
	if r.to.Watcher != nil && d.start == 0 {
		d.source.session.Warn("the picture leaves out the long gaps")
	}
	d.start, d.unseen = n.Seconds, n.Seconds-stream.RateOf(d.source.session.Inputs[0]).Seconds(d.rows)
	return cmp.Or(err, r.out.err)
}
