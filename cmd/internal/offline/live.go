package offline

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	// After an interrupt, what is on its way is still taken: up to lastBytes, with lastWait of waiting in all.
	lastWait  = 200 * time.Millisecond
	lastBytes = 1 << 20
	// A pipe is read ahead of the model, so that a fast one never seems to have run dry.
	pipeBytes, piecesAhead = 64 << 10, 8
)

// isLive reports whether the input is a pipe or a device, which cannot be read again. An interrupt is
// then the input's end: the run flushes, saves its output, and returns ErrKept.
func (j Job) isLive() bool {
	info, err := os.Stat(j.Input)
	if j.Input == "-" {
		file, ok := j.Stdin.(fs.File)
		if !ok {
			return true
		}
		info, err = file.Stat()
	}
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// openReader starts reading the job's input. Call release after use, even after an error.
func (s *session) openReader(ctx context.Context, options signal.ReadOptions) (_ *signal.Reader, release func(), err error) {
	name, input, release := "standard input", s.Stdin, func() {}
	if s.Input != "-" && !s.isLive() {
		reader, err := signal.Open(s.Input, options)
		return reader, release, err
	}
	if s.Input != "-" {
		file, err := Await(ctx, func() (*os.File, error) { return os.Open(s.Input) }) // A named pipe waits for its writer.
		if err != nil {
			return nil, release, fault.Wrap(err, fault.FileUnreadable, "cannot read the input")
		}
		name, input, release = s.Input, file, func() { file.Close() }
	}
	if s.isLive() {
		live := &liveInput{catchUp: s.catchUp, interrupt: ctx.Done(), text: options.Format.Encoding == "", wait: lastWait, room: lastBytes}
		stop, closeFile := live.readAhead(input), release
		s.live, input, release = live, live, func() { stop(); closeFile() }
	}
	reader, err := signal.NewReader(input, name, options)
	if err != nil && s.live != nil && s.live.wasInterrupted() {
		err = ctx.Err()
	}
	return reader, release, err
}

// A liveInput is a pipe that ends soon after an interrupt, even if its writer goes on or is silent.
type liveInput struct {
	pieces    chan piece
	catchUp   *func()
	interrupt <-chan struct{}
	// text holds until a zero byte comes. Text is passed on in whole lines, since a number that an
	// interrupt cuts short would read as another.
	text   bool
	buffer []byte
	ready  int // bytes of the buffer that may be passed on
	err    error

	wait time.Duration // what is left of lastWait
	room int           // and of lastBytes
}

func (l *liveInput) Read(dst []byte) (int, error) {
	for l.ready == 0 && l.err == nil {
		var data []byte
		data, l.err = l.receive()
		l.buffer = append(l.buffer, data...)
		l.text = l.text && bytes.IndexByte(data, 0) < 0
		l.ready = len(l.buffer)
		if l.text && l.ready > 0 && l.ready < lastBytes && (l.err == nil || l.wasInterrupted()) {
			l.ready = bytes.LastIndexAny(l.buffer, "\r\n") + 1
		}
	}
	if l.ready == 0 {
		return 0, l.err
	}
	n := copy(dst, l.buffer[:l.ready])
	l.buffer, l.ready = l.buffer[n:], l.ready-n
	return n, nil
}

// A piece is what one read gave.
type piece struct {
	data []byte
	err  error
}

func (l *liveInput) readAhead(input io.Reader) (stop func()) {
	stopped := make(chan struct{})
	l.pieces = make(chan piece, piecesAhead)
	go func() {
		// One more piece is being read, and one copied.
		var buffers [piecesAhead + 2][pipeBytes]byte
		for i := 0; ; i = (i + 1) % len(buffers) {
			n, err := input.Read(buffers[i][:])
			select {
			case l.pieces <- piece{buffers[i][:n], err}:
			case <-stopped:
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return func() { close(stopped) }
}

func (l *liveInput) receive() ([]byte, error) {
	if l.room <= 0 {
		return nil, io.EOF
	}
	if len(l.pieces) == 0 {
		(*l.catchUp)()
	}
	select {
	case p := <-l.pieces:
		select {
		case <-l.interrupt:
			l.room -= len(p.data)
		default:
		}
		return p.data, p.err
	case <-l.interrupt:
		return l.receiveLast()
	}
}

// receiveLast takes what is still on its way after an interrupt.
func (l *liveInput) receiveLast() ([]byte, error) {
	start, expired := time.Now(), time.After(l.wait)
	if len(l.pieces) > 0 {
		expired = nil
	}
	select {
	case p := <-l.pieces:
		l.wait, l.room = l.wait-time.Since(start), l.room-len(p.data)
		return p.data, p.err
	case <-expired:
		return nil, io.EOF
	}
}

// wasInterrupted is for an input that ended badly. Ctrl-C stops the pipe's writer too, and that may show first.
func (l *liveInput) wasInterrupted() bool {
	select {
	case <-l.interrupt:
		return true
	case <-time.After(lastWait):
		return false
	}
}

// cutOff reports whether err only says that an interrupt left a live input unfinished.
func (s *session) cutOff(err error) bool {
	return s.live != nil && s.live.err != nil && errors.Is(err, fault.FileTruncated) && s.live.wasInterrupted()
}

// unlessInterrupted keeps a failure to show an event from costing the output of a live run that was
// interrupted. The same signal closes the terminal, or stops the program that reads the events.
func (s *session) unlessInterrupted(show func(pulse.Event) error) func(pulse.Event) error {
	if s.live == nil {
		return show
	}
	return func(event pulse.Event) error {
		err := show(event)
		if err != nil && s.live.wasInterrupted() {
			return nil
		}
		return err
	}
}

// working returns the context for the work on the input, which an interrupt of a live one does not end.
func (s *session) working(ctx context.Context) context.Context {
	if s.live != nil {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// ErrKept is the outcome of a live run that was interrupted, and has saved its output.
var ErrKept = fault.New(fault.Interrupted, "stopped by a signal; the output up to there is kept")

// finish saves the output of a run. If an interrupt came before any input, it leaves an older file whole.
func (s *session) finish(ctx context.Context, out *writer, fed bool) error {
	if s.live == nil || ctx.Err() == nil {
		return out.commit()
	}
	if !fed {
		return ctx.Err()
	}
	if err := out.commit(); err != nil {
		return err
	}
	return ErrKept
}
