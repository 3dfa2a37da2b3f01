package offline

import (
	"bytes"
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
)

// A result is all that the run on one of several files has to say. It is read once done is closed.
type result struct {
	input
	stem     string // of its own output, if it has one
	events   spool
	table    tableShare
	warnings []string
	common   bool
	done     chan struct{}

	// progress is its part of total.
	progress int64
	total    *atomic.Int64
}

const progressPerFile = 1000

func (r *result) advance(share float64) {
	if now := int64(share * progressPerFile); now > r.progress {
		r.total.Add(now - r.progress)
		r.progress = now
	}
}

func (r *result) warn(message string) {
	if !r.isNamedIn(message) {
		message = linePrefix(r.path) + message
	}
	r.warnings = append(r.warnings, message)
}

func (r *result) isNamedIn(message string) bool { return strings.HasPrefix(message, r.path) }

// A tableShare is one file's lines of an output that all files share.
type tableShare struct {
	spool
	input   string
	columns []byte
}

func (t *tableShare) header(line []byte) error {
	t.columns = bytes.Clone(line)
	return nil
}

func (t *tableShare) source() string { return t.input }
func (*tableShare) pass() error      { return nil }
func (*tableShare) Commit() error    { return nil }
func (*tableShare) Abort()           {}

// A report passes the results of several files on, in their order.
type report struct {
	job  Job
	to   Destination
	disk spoolFile
	// out takes the shared table. It is nil if each file has its own output.
	out     *atomicfile.Buffered
	columns []byte

	files, failures int
	firstCode       fault.Code
	progress        atomic.Int64
}

func newReport(job Job, to Destination, separate bool, files int) (r *report, err error) {
	r = &report{job: job, to: to, files: files}
	if !separate {
		r.out, err = atomicfile.CreateBuffered(cmp.Or(to.Path, "-"))
	}
	return r, err
}

func (r *report) newResult(in input) *result {
	empty := spool{disk: &r.disk}
	return &result{input: in, events: empty, table: tableShare{spool: empty, input: in.path}, done: make(chan struct{}), total: &r.progress}
}

// collect takes every result. After a fault that ends the run, it stops the rest and drops them.
func (r *report) collect(ctx context.Context, results <-chan *result, stop func()) (err error) {
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for next := range results {
		for waiting := true; waiting; {
			select {
			case <-next.done:
				waiting = false
			case <-tick.C:
				r.job.Progress(float64(r.progress.Load()) / float64(r.files) / progressPerFile)
			}
		}
		next.advance(1)
		if interrupted := ctx.Err() != nil && next.err != nil; err == nil && !interrupted {
			err = r.pass(next)
		}
		if err != nil {
			stop()
		}
		next.events.discard()
		next.table.discard()
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return r.finish()
}

// pass returns only a fault that ends the run.
func (r *report) pass(next *result) error {
	if next.common {
		return next.err
	}
	for _, warning := range next.warnings {
		r.job.Warn(warning)
	}
	if err := next.events.copyTo(r.to.Screen); err != nil {
		return err
	}
	// As when it runs alone, a file that fails gives a pipe its lines so far, and a file none.
	if r.out != nil && (next.err == nil || r.out.File.Direct()) {
		if err := r.addToTable(next); err != nil {
			return err
		}
	}
	if next.err == nil {
		return nil
	}
	if !next.isNamedIn(fault.Text(next.err)) {
		next.err = fault.Wrap(next.err, fault.Internal, "%s", Printable(next.path))
	}
	if r.files == 1 {
		return next.err
	}
	r.failures, r.firstCode = r.failures+1, cmp.Or(r.firstCode, fault.CodeOf(next.err, fault.Internal))
	r.to.Failed(next.err)
	return nil
}

func (r *report) addToTable(next *result) error {
	table := &next.table
	if len(table.blocks)+len(table.tail) == 0 && (table.columns == nil || next.err != nil) {
		return nil
	}
	if r.out.Path == "-" && r.to.TakesStdout != nil {
		r.to.TakesStdout()
	}
	if r.columns == nil {
		r.columns = table.columns
		_, _ = r.out.Write(r.columns) // An error sticks.
	} else if !bytes.Equal(r.columns, table.columns) {
		next.err = cmp.Or(next.err, fault.New(fault.InputShape, "its results have the columns %.200q, and those before %.200q; write .jsonl, or give -o a folder",
			bytes.TrimSpace(table.columns), bytes.TrimSpace(r.columns)))
		return nil
	}
	if err := table.copyTo(r.out); err != nil {
		return err
	}
	return r.out.Send(nil)
}

// finish leaves an older table whole if no file had a result.
func (r *report) finish() error {
	if r.out != nil && r.failures < r.files {
		if err := r.out.Commit(); err != nil {
			return err
		}
	}
	if r.failures > 0 {
		return fault.New(r.firstCode, "%d of %d files failed, and are named above", r.failures, r.files)
	}
	return nil
}

func (r *report) close() {
	r.disk.close()
	if r.out != nil {
		r.out.File.Abort()
	}
}
