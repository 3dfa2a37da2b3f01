package natsio_test

import (
	"cmp"
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/natstap"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

const (
	format, offset = "Pulse-Format", "Pulse-Offset"
	start, end     = "Pulse-Start", "Pulse-End"
)

var f32 = servicetest.F32

// A rig is a server, a service, and a client that spells the protocol out by hand.
type rig struct {
	t           *testing.T
	server      *embedded.Server
	serviceConn *nats.Conn
	stop        func()
	conn        *nats.Conn
	reader      *natsio.Reader
	stories     map[string]*servicetest.Story
}

// newRig turns the limits on time off unless they are set, so that a loaded machine changes nothing.
func newRig(t *testing.T, model *pulse.Model, config stream.Config) *rig {
	r := &rig{t: t, server: servicetest.Server(t, embedded.Options{}), stories: map[string]*servicetest.Story{}}
	r.serviceConn, r.conn = servicetest.Connect(t, r.server.URL(), natstap.Install), servicetest.Connect(t, r.server.URL())
	config.Limits.Idle, config.Limits.Lag = cmp.Or(config.Limits.Idle, time.Hour), cmp.Or(config.Limits.Lag, -1)
	transport, err := natsio.NewTransport(r.serviceConn, "", "")
	require.NoError(t, err)
	r.stop = servicetest.Start(t, func(ctx context.Context, ready func()) error {
		config.Hooks.Ready = ready
		service, err := stream.NewService(model, config)
		if err != nil {
			return err
		}
		return service.Run(ctx, transport)
	})
	r.reader = servicetest.Reader(t, r.conn, natsio.ReaderConfig{})
	return r
}

// A message is a payload with pairs of header names and values. Its input may be empty.
type message struct {
	input   string
	data    []byte
	headers []string
}

func msg(data []byte, headers ...string) message { return message{data: data, headers: headers} }

func at(place int, data []byte, headers ...string) message {
	return msg(data, append(headers, offset, strconv.Itoa(place))...)
}

func (m message) on(input string) message {
	m.input = "." + input
	return m
}

var bareEnd = msg(nil, end, "1")

func (r *rig) send(id string, messages ...message) {
	for _, m := range messages {
		out := nats.NewMsg("signal." + id + m.input)
		out.Data = m.data
		for i := 0; i < len(m.headers); i += 2 {
			out.Header.Add(m.headers[i], m.headers[i+1])
		}
		require.NoError(r.t, r.conn.PublishMsg(out))
	}
	require.NoError(r.t, r.conn.FlushTimeout(servicetest.Patience))
}

func (r *rig) story(id string) *servicetest.Story {
	if r.stories[id] == nil {
		r.stories[id] = &servicetest.Story{}
	}
	return r.stories[id]
}

func (r *rig) read() {
	reading := servicetest.Next(r.t, r.reader)
	require.False(r.t, reading.Missed, "step %d of %s is out of turn", reading.Step, reading.Stream)
	if reading.Status != nil {
		r.story(reading.Stream).AddStatus(*reading.Status)
	} else if reading.Event == nil {
		r.story(reading.Stream).AddRows(reading.Values)
	}
}

// await reads until an id has had so many statuses.
func (r *rig) await(id string, statuses int) *servicetest.Story {
	for len(r.story(id).Statuses) < statuses {
		r.read()
	}
	return r.story(id)
}

// drain stops the service, and reads all that it published, so that a test also sees what was not.
func (r *rig) drain() {
	r.stop()
	require.NoError(r.t, r.conn.Publish("result.drained.status", []byte(`{"event":"end"}`)))
	r.await("drained", 1)
}

// A script is what one stream is sent, and the whole story that it must give by shutdown.
type script struct {
	messages []message
	want     string
}

func sends(want string, messages ...message) script { return script{messages, want} }

// play runs the scripts side by side, each as the stream that its key names.
func (r *rig) play(scripts map[string]script) {
	for turn, more := 0, true; more; turn++ {
		more = false
		for id, s := range scripts {
			if turn < len(s.messages) {
				r.send(id, s.messages[turn])
				more = true
			}
		}
	}
	r.drain()
	for id, s := range scripts {
		assert.Equal(r.t, s.want, r.story(id).String(), id)
	}
}
