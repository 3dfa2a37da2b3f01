package stream_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/wire"
)

// alarm returns a model of a sensor at 10 Hz. It gives the running sum of the readings, which shows
// every reset, and a segment wherever they reach the threshold.
func alarm(t *testing.T, threshold float32) *pulse.Model {
	return compiled(t, func(g *pulse.Graph) {
		in := g.Source("in", mono)
		g.Output("sum", in.Then(tensor.CumSum(0, false, false)))
		g.Output("alarm", overThreshold(g, in, threshold))
	})
}

func overThreshold(g *pulse.Graph, scores *pulse.Wire, threshold float32) *pulse.Wire {
	g.Label("alarm")
	return scores.Then(decision.Segments(decision.TimeBase{Rate: 10}, []string{"hot"}, decision.SegmentRule{On: threshold, Off: threshold}))
}

// A transcript tells what a reader was given of one id, as in "[1 8] start@0.1 end@0.2 gap end request".
// Between two statuses, rows stand before events. It holds each result to its step and its total.
type transcript struct {
	told, events []string
	rows         []float32
	statuses     []stream.Status
	step, total  int64
	clock        float64 // of the latest rows
}

func (s *transcript) add(t *testing.T, result stream.Result) {
	if result.Rows > 0 {
		assert.Equal(t, s.step, result.Step, "%s: the step after %v", result.Stream, s)
		s.rows, s.clock = append(s.rows, servicetest.Decode(signal.F32LE, result.Data)...), result.Clock
		s.step, s.total = s.step+int64(result.Rows), s.total+int64(result.Rows)
		return
	}
	if result.HasTotal {
		assert.Equal(t, s.total, result.Total, "%s: the total after %v", result.Stream, s)
		s.total++
	}
	if result.Output != stream.StatusOutput {
		var event pulse.Event
		require.NoError(t, json.Unmarshal(result.Data, &event))
		assert.InDelta(t, event.Time, result.Clock+float64(event.Step)/10, 1e-9, "%s: the clock after %v", result.Stream, s)
		s.events = append(s.events, fmt.Sprint(event.Kind, "@", event.Time))
		return
	}
	var status stream.Status
	require.NoError(t, json.Unmarshal(result.Data, &status))
	assert.True(t, result.HasTotal || status.Event == stream.Refused, "only the refusal of a whole stream has no total")
	brief := servicetest.Story{}
	brief.AddStatus(status)
	s.told, s.rows, s.events, s.statuses = append(s.words(), brief.String()), nil, nil, append(s.statuses, status)
	if status.Event == stream.End || status.Event == stream.Failed {
		s.step, s.total = 0, 0
	} else if status.Event == stream.Gap && !status.Filled {
		s.step = 0
	}
}

func (s *transcript) words() []string {
	words := s.told[:len(s.told):len(s.told)]
	if len(s.rows) > 0 {
		words = append(words, fmt.Sprint(s.rows))
	}
	return append(words, s.events...)
}

func (s *transcript) String() string { return strings.Join(s.words(), " ") }

type transcripts map[string]*transcript

func (all transcripts) of(id string) *transcript {
	all[id] = cmp.Or(all[id], &transcript{})
	return all[id]
}

// A site is a real server, with a client that reads every result.
type site struct {
	t       *testing.T
	url     string
	durable bool
	conn    *nats.Conn
	results *nats.Subscription
	transcripts
}

func newSite(t *testing.T, durable bool) *site {
	var options embedded.Options
	if durable {
		options.StoreDir = t.TempDir()
	}
	s := &site{t: t, url: servicetest.Server(t, options).URL(), durable: durable, transcripts: transcripts{}}
	s.conn = servicetest.Connect(t, s.url)
	var err error
	s.results, err = s.conn.SubscribeSync("result.*.*")
	require.NoError(t, err)
	require.NoError(t, s.conn.Flush())
	return s
}

func inBothModes(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	for name, durable := range map[string]bool{"core": false, "durable": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, durable))
		})
	}
}

func (s *site) serve(model *pulse.Model, config stream.Config) (stop func()) {
	conn := servicetest.Connect(s.t, s.url)
	return servicetest.Start(s.t, func(ctx context.Context, ready func()) error {
		config.Hooks.Ready, config.Limits.Lag = ready, -1
		if s.durable {
			worker, err := natsdurable.NewWorker(conn, model, natsdurable.Config{Partitions: 1, Stream: config, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				return err
			}
			return worker.Run(ctx)
		}
		transport, err := natsio.NewTransport(conn, "", "")
		if err != nil {
			return err
		}
		service, err := stream.NewService(model, config)
		if err != nil {
			return err
		}
		return service.Run(ctx, transport)
	})
}

// from returns a message of f32le readings that starts at a row.
func from(row int64, values ...float32) stream.Message {
	return stream.Message{Offset: 4 * row, HasOffset: true, Data: f32(values...)}
}

func starting(m stream.Message) stream.Message {
	m.Start = true
	return m
}

func ending(m stream.Message) stream.Message {
	m.End = true
	return m
}

func on(input string, m stream.Message) stream.Message {
	m.Input = input
	return m
}

func (s *site) send(id string, messages ...stream.Message) {
	for _, m := range messages {
		m.Stream = id
		require.NoError(s.t, s.conn.PublishMsg(wire.EncodeInput("signal", m)))
	}
	require.NoError(s.t, s.conn.FlushTimeout(servicetest.Patience))
}

func (s *site) readUntil(done func() bool) {
	s.t.Helper()
	for !done() {
		msg, err := s.results.NextMsg(servicetest.Patience)
		require.NoError(s.t, err, "%v", s.transcripts)
		result, _, err := wire.DecodeResult("result", msg)
		require.NoError(s.t, err)
		s.of(result.Stream).add(s.t, result)
	}
}

// expect reads until an id's transcript is as wanted, or as long as that and different.
func (s *site) expect(id, want string) {
	s.t.Helper()
	s.readUntil(func() bool { return len(strings.Fields(s.of(id).String())) >= len(strings.Fields(want)) })
	require.Equal(s.t, want, s.of(id).String(), id)
}

// A play is what one id is sent, and the transcript that it must give.
type play struct {
	messages []stream.Message
	want     string
}

func gives(want string, messages ...stream.Message) play { return play{messages, want} }

func (s *site) play(plays map[string]play) {
	for id, p := range plays {
		s.send(id, p.messages...)
	}
	for id, p := range plays {
		s.expect(id, p.want)
	}
}

func (s *site) drained() bool {
	waiting, _, err := s.results.Pending()
	require.NoError(s.t, err)
	return waiting == 0
}
