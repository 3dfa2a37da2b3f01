package live

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// What the NATS client may hold for one viewer.
	pendingMessages, pendingBytes = 4096, 4 << 20
	// Points and entries have places of their own in a viewer's backlog, so that neither crowds out the other.
	backlogPoints, backlogEntries = 4096, 2048
	subscribeTimeout              = 2 * time.Second
)

// A watch holds one stream's results for one viewer. They come from the journal or, while another
// process serves the stream, from NATS. It never waits for the viewer: what does not fit is counted and dropped.
type watch struct {
	plotter
	id string

	mutex     sync.Mutex
	elsewhere bool
	standing  standing
	heard     int64 // of the result that is being added
	backlog   []result
	points    int // in the backlog
	skipped   int

	sub             *nats.Subscription // nil until the stream is served elsewhere
	droppedByClient int
	// unheard says why the subscription brings nothing. Only locate uses it.
	unheard string
}

// A location says where a watched stream is served, and whether it is open here.
type location struct {
	Open      bool           `json:"open"`
	Elsewhere bool           `json:"elsewhere"`
	Unheard   string         `json:"unheard,omitempty"`
	Settings  pulse.Settings `json:"settings,omitempty"`
}

func newWatch(v *view, id string) *watch {
	w := &watch{id: id}
	w.plotter = newPlotter(v, func(output string, p *point) { w.keep(result{Output: output, Point: p.clone(), Heard: w.heard}) })
	return w
}

// locate follows a stream that moves between this process and another.
func (w *watch) locate() *location {
	settings := w.view.Service.Settings(w.id)
	w.mutex.Lock()
	w.elsewhere = settings == nil
	subscribed := w.sub != nil
	w.mutex.Unlock()
	if settings != nil {
		ids, _ := w.view.openIDs()
		_, open := slices.BinarySearch(ids, w.id)
		return &location{Open: open, Settings: settings}
	}
	// An id that passes is literal tokens, so it cannot widen the subject.
	if !subscribed && wire.CheckID(w.view.In, w.id) == nil {
		if err := w.subscribe(); err != nil {
			w.unheard = fault.Text(err)
		}
	}
	return &location{Elsewhere: true, Unheard: w.unheard}
}

// subscribe suits durable mode too, which republishes on the same subjects.
func (w *watch) subscribe() error {
	conn, subject := w.view.Conn, w.view.Out+"."+w.id+".*"
	before := conn.LastError()
	sub, err := conn.Subscribe(subject, w.takeForeign)
	if err != nil {
		return fault.Wrap(err, fault.Disconnected, "cannot subscribe to %s", subject)
	}
	w.mutex.Lock()
	w.sub = sub
	w.mutex.Unlock()
	_ = sub.SetPendingLimits(pendingMessages, pendingBytes) // The limits are valid.
	_ = conn.FlushTimeout(subscribeTimeout)                 // A server that is away gets the subscription on its return.
	last := conn.LastError()
	if errors.Is(last, nats.ErrPermissionViolation) && !errors.Is(last, before) && strings.Contains(last.Error(), subject) {
		return fault.New(fault.Unauthorized, "this service's NATS user may not subscribe to %s", subject)
	}
	return nil
}

// stop must follow the last call of locate.
func (w *watch) stop() {
	w.view.Journal.detach(w)
	if w.sub != nil {
		_ = w.sub.Unsubscribe() // It fails only if the connection has closed.
	}
}

// takeOwn comes before the result is published, so that takeForeign ignores its echo.
func (w *watch) takeOwn(r stream.Result, entry *result, heard int64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.elsewhere, w.heard = false, heard
	w.add(&r, entry)
}

// takeForeign ignores what is no result of this model: any client may publish on these subjects.
func (w *watch) takeForeign(msg *nats.Msg) {
	r, _, err := wire.DecodeResult(w.view.Out, msg)
	if err != nil {
		return
	}
	entry := entryOf(&r)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.elsewhere && (entry != nil || r.Rows > 0) {
		w.heard = 0
		w.add(&r, entry)
	}
}

func (w *watch) add(r *stream.Result, entry *result) {
	if r.Output != stream.StatusOutput && w.reducers[r.Output] == nil {
		return
	}
	w.plot(r)
	if entry != nil {
		w.keep(*entry)
	}
	w.standing = w.standing.after(entry)
}

func (w *watch) keep(r result) {
	isPoint := r.Point != nil
	switch {
	case isPoint && w.points == backlogPoints:
		w.dropOldest(true, backlogPoints/4)
		w.points -= backlogPoints / 4
	case !isPoint && len(w.backlog)-w.points == backlogEntries:
		w.dropOldest(false, backlogEntries/4)
	}
	if isPoint {
		w.points++
	}
	w.backlog = append(w.backlog, r)
}

// dropOldest drops so many points, or entries. The newest stay, since a page shows those, and a stream's end is among them.
func (w *watch) dropOldest(points bool, count int) {
	w.skipped += count
	w.backlog = slices.DeleteFunc(w.backlog, func(r result) bool {
		if (r.Point != nil) != points {
			return false
		}
		count--
		return count >= 0
	})
}

// news returns the results since it was last called, how many were dropped, and how they leave the stream.
func (w *watch) news() frame {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if dropped, err := w.sub.Dropped(); err == nil { // It fails if there is no subscription.
		w.skipped, w.droppedByClient = w.skipped+dropped-w.droppedByClient, dropped
	}
	f := frame{Results: w.backlog, Skipped: w.skipped, Standing: w.standing}
	w.backlog, w.points, w.skipped = nil, 0, 0
	return f
}
