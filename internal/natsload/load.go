// Package natsload plays real-time streams into a service over NATS, and times each chunk from when
// it was due until its result arrives. docs/sizing.md describes the method.
package natsload

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/pulse"
)

const (
	warmUp = time.Second
	// patience is how long a service may be silent before its remaining results count as lost.
	patience = 3 * time.Second
	// interval is the grain of a run's timeline.
	interval = 250 * time.Millisecond
)

// Source is what every stream plays.
type Source struct {
	// Chunks are played in a loop, one every Period. Each has Rows rows of the model's input.
	Chunks [][]byte
	Period time.Duration
	Rows   int
	// Output is the port whose rows are timed.
	Output pulse.Port
}

// Load is a number of streams, whose chunks fall due evenly spread over the period.
type Load struct {
	Source
	URL      string
	Streams  int
	Duration time.Duration
	// Acknowledged asks JetStream to confirm each chunk.
	Acknowledged bool
	// GiveUpAt, if set, stops the run once its p99 can no longer stay under this.
	GiveUpAt time.Duration
}

// Result is one run's measurement. The first second is left out of the times.
type Result struct {
	Streams int `json:"streams"`
	// P50, P99 and Max are over the chunks that were answered.
	P50    time.Duration `json:"p50_ns"`
	P99    time.Duration `json:"p99_ns"`
	Max    time.Duration `json:"max_ns"`
	Chunks int64         `json:"chunks"`
	// Gaps and Refusals count statuses. Unaccounted counts streams that lack results which no status explains.
	Gaps        int  `json:"gaps"`
	Refusals    int  `json:"refusals"`
	Unaccounted int  `json:"unaccounted"`
	GaveUp      bool `json:"gave_up,omitempty"`

	start    time.Time
	timeline []tally
}

// A tally is of the results that arrived in one interval.
type tally struct{ results, late int }

// Holds reports whether nothing was lost, and the p99 was under limit.
func (r Result) Holds(limit time.Duration) bool {
	return r.P99 < limit && r.Gaps+r.Refusals+r.Unaccounted == 0 && !r.GaveUp
}

type run struct {
	Load
	prefix string // of the ids
	limit  time.Duration

	mu        sync.Mutex
	result    Result
	latencies *hdrhistogram.Histogram
	lanes     []lane
	late      int64
	open      int
	heard     time.Time
}

// A lane is what has been heard of one stream.
type lane struct {
	first         int64 // the chunk that the stream last started at
	chunks, rows  int64 // answered since then
	broken, ended bool
}

// Run plays the load, ends its streams, and waits for their last results.
func (l Load) Run(ctx context.Context) (Result, error) { return l.run(ctx, l.GiveUpAt) }

func (l Load) run(ctx context.Context, limit time.Duration) (Result, error) {
	r := &run{
		Load: l, limit: limit, prefix: rand.Text()[:6] + "-", lanes: make([]lane, l.Streams), open: l.Streams,
		latencies: hdrhistogram.New(1, int64(time.Hour), 3),
	}
	var conns [2]*nats.Conn // One sends and one receives, so that neither waits for the other's lock.
	for i := range conns {
		conn, err := natsconn.Connect(l.URL, natsconn.Auth{}, slog.New(slog.DiscardHandler))
		if err != nil {
			return Result{}, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	r.result = Result{Streams: l.Streams, start: time.Now().Add(50 * time.Millisecond)}
	sent, err := r.play(ctx, conns[0], conns[1])
	if err != nil {
		return Result{}, fault.Wrap(err, fault.Disconnected, "cannot play the load")
	}
	for ctx.Err() == nil && r.waiting() {
		time.Sleep(10 * time.Millisecond)
	}
	return r.summarize(sent), ctx.Err()
}

func (r *run) due(lane int, chunk int64) time.Time {
	return r.result.start.Add(time.Duration(chunk)*r.Period + r.Period*time.Duration(lane)/time.Duration(r.Streams))
}

// play returns how many chunks each stream has sent.
func (r *run) play(ctx context.Context, sender, receiver *nats.Conn) (sent int64, err error) {
	msg := nats.NewMsg("")
	if r.Acknowledged {
		msg.Reply = sender.NewInbox()
		if _, err := sender.Subscribe(msg.Reply, func(*nats.Msg) {}); err != nil {
			return 0, err
		}
	}
	if _, err := receiver.Subscribe(wire.DefaultOut+".>", r.hear); err != nil {
		return 0, err
	}
	if err := receiver.Flush(); err != nil {
		return 0, err
	}
	subjects := make([]string, r.Streams)
	for i := range subjects {
		subjects[i] = wire.DefaultIn + "." + r.prefix + strconv.Itoa(i)
	}
	// A sender that cannot keep pace still stops on time.
	chunks, stop := int64((warmUp+r.Duration)/r.Period), r.result.start.Add(warmUp+r.Duration)
	for last := false; !last; sent++ {
		last = sent == chunks || time.Now().After(stop) || ctx.Err() != nil || r.hopeless()
		if msg.Header.Set("Pulse-Offset", strconv.FormatInt(sent*int64(len(r.Chunks[0])), 10)); last {
			msg.Header.Set("Pulse-End", "1")
		}
		for i, subject := range subjects {
			time.Sleep(time.Until(r.due(i, sent)))
			if msg.Subject, msg.Data = subject, r.Chunks[(sent+int64(i))%int64(len(r.Chunks))]; last {
				msg.Data = nil
			}
			if err := sender.PublishMsg(msg); err != nil {
				return 0, err
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard = time.Now()
	return sent - 1, nil
}

func (r *run) hopeless() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := int64(r.Streams) * r.Output.Ready(int64(r.Duration/r.Period)*int64(r.Rows))
	r.result.GaveUp = r.GiveUpAt > 0 && r.late > min(results, int64(r.Streams)*int64(r.Duration/r.Period))/100
	return r.result.GaveUp
}

func (r *run) waiting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open > 0 && time.Since(r.heard) < patience
}
