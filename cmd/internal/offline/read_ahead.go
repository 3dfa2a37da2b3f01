package offline

import (
	"runtime"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

const portionsAhead = 8

// An aheadSource decodes and converts a file on a core of its own. For a small model, that is most of the work.
type aheadSource struct {
	session  *session
	file     *signalSource
	hertz    float64
	portions chan portion
	stop     chan struct{}
}

// A portion is what one call of a source's next gave, and said.
type portion struct {
	rows     []*pulse.Tensor
	err      error
	warnings []string
	progress float64
}

// readAhead leaves alone plain samples, which cost less to read than to hand over, and several files, which have all the cores.
func (s *session) readAhead() {
	file, isFile := s.source.(*signalSource)
	if !isFile || s.live != nil || s.member != nil || runtime.GOMAXPROCS(0) == 1 {
		return
	}
	hertz := file.rate()
	if slices.Contains([]signal.Kind{signal.WAV, signal.Raw, signal.NPY}, file.reader.Kind) && (file.reader.Rate == 0 || file.reader.Rate == hertz) {
		return
	}
	a := &aheadSource{session: s, file: file, hertz: hertz, portions: make(chan portion, portionsAhead), stop: make(chan struct{})}
	s.source = a
	file.session = new(*s)
	go a.read()
}

func (a *aheadSource) read() {
	defer close(a.portions)
	var p portion
	a.file.session.Warn = func(message string) { p.warnings = append(p.warnings, message) }
	a.file.session.Progress = func(share float64) { p.progress = share }
	for p.err == nil {
		p.warnings = nil
		p.rows, p.err = a.nextCopy()
		select {
		case a.portions <- p:
		case <-a.stop:
			return
		}
	}
}

func (a *aheadSource) nextCopy() (rows []*pulse.Tensor, err error) {
	defer fault.Recover(&err)
	rows, err = a.file.next()
	for _, x := range rows {
		x.Floats = slices.Clone(x.Floats)
	}
	return rows, err
}

func (a *aheadSource) next() ([]*pulse.Tensor, error) {
	p := <-a.portions
	for _, warning := range p.warnings {
		a.session.Warn(warning)
	}
	a.session.Progress(p.progress)
	return p.rows, p.err
}

func (a *aheadSource) rate() float64 { return a.hertz }

func (a *aheadSource) close() {
	close(a.stop)
	for range a.portions { //nolint:revive // The reader ends before its file is closed.
	}
	a.file.close()
}
