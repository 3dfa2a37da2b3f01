package natscore_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

// awaitCheckpoint returns once a standby has been sent one with the given id in it.
func awaitCheckpoint(t *testing.T, parts *nats.Subscription, id string) {
	for {
		msg, err := parts.NextMsg(servicetest.Patience)
		require.NoError(t, err)
		if strings.Contains(string(msg.Data), id) {
			return
		}
	}
}

func TestElection(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){
		"of services that start together, one becomes the owner": func(t *testing.T) {
			url := plainServer(t)
			c, services := newClient(t, url), make([]*service, 4)
			var starting sync.WaitGroup
			for i := range services {
				starting.Go(func() { services[i] = serve(t, url) })
			}
			starting.Wait()
			owners := 0
			for _, s := range services {
				assert.NoError(t, s.Problem())
				if !s.StandingBy() {
					owners++
				}
			}
			assert.Equal(t, 1, owners)
			c.send("a", 1)
			c.end("a")
			c.send("b", 2)
			c.expect("b", "[2]")
			c.expect("a", "[1] end request")
		},
		"after a crash a standby closes open segments, and announces the gap": func(t *testing.T) {
			url, model := plainServer(t), servicetest.MeterLoudAt(1, 0.5)
			c, cable := newClient(t, url), newCable(t, url)
			parts, err := c.conn.SubscribeSync("_PULSE.result.core.signal.*")
			require.NoError(t, err)
			first, second := serveMeter(t, cable.url, model), serveMeter(t, url, model)
			loud := []byte(strings.Repeat("\x00\x7f", 20*servicetest.Hop))
			require.NoError(t, c.conn.Publish("signal.no-offsets", loud))
			open := map[string]int{}
			count := func(reading natsio.Reading) {
				if reading.Event != nil {
					open[reading.Event.Kind]++
				}
			}
			for open["start"] == 0 {
				count(servicetest.Next(t, c.reader))
			}
			awaitCheckpoint(t, parts, "no-offsets")
			cable.plug(false)
			second.awaitOwning(t)
			require.NoError(t, c.conn.Publish("signal.no-offsets", loud))
			reading := servicetest.Next(t, c.reader)
			for ; reading.Status == nil; reading = servicetest.Next(t, c.reader) {
				count(reading)
			}
			assert.Equal(t, stream.Gap, reading.Status.Event)
			assert.Equal(t, open["start"], open["end"])

			cable.plug(true)
			eventually(t, "the old owner gives way", first.StandingBy)
			assert.False(t, second.StandingBy())
		},
		"an owner that was stalled publishes nothing of what it had waiting": func(t *testing.T) {
			url := plainServer(t)
			c, cable := newClient(t, url), newCable(t, url)
			first, second := serve(t, cable.url), serve(t, url)
			c.send("a", 1)
			c.expect("a", "[1]")
			cable.stalled.Lock()
			c.send("a", 10)
			second.awaitOwning(t)
			c.send("a", 100)
			c.expect("a", "[1] gap [100]")
			cable.stalled.Unlock()
			eventually(t, "the old owner gives way", first.StandingBy)
			c.send("a", 1000)
			second.stop()
			c.send("a", 10000)
			c.end("a")
			c.expect("a", "[1] gap [100 1100 11100] end request")
		},
		"an owner that was cut off gives way to a service that never knew it": func(t *testing.T) {
			url := plainServer(t)
			c, cable := newClient(t, url), newCable(t, url)
			first := serve(t, cable.url)
			cable.plug(false)
			second := serve(t, url)
			c.send("a", 1)
			cable.plug(true)
			eventually(t, "the old owner gives way", first.StandingBy)
			c.send("a", 2)
			c.end("a")
			c.expect("a", "[1 3] end request")
			assert.False(t, second.StandingBy())
		},
		"an outage changes no owner, and does not count as silence": func(t *testing.T) {
			url, config := plainServer(t), stream.Config{Limits: stream.Limits{Idle: 3 * time.Second}}
			c, cable := newClient(t, url), newCable(t, url)
			first := serveModel(t, servicetest.Connect(t, cable.url), "", servicetest.Sum(1), config)
			second := serve(t, cable.url)
			c.send("a", 1)
			c.expect("a", "[1]")
			cable.plug(false)
			time.Sleep(config.Limits.Idle + time.Second/2)
			assert.Equal(t, []string{"a"}, first.IDs())
			cable.plug(true)
			first.awaitReady(t)
			require.NoError(t, first.conn.Flush())
			c.send("a", 2)
			c.expect("a", "[1 3] end idle")
			assert.True(t, second.StandingBy())
		},
		"services with different inputs both work": func(t *testing.T) {
			url := plainServer(t)
			c, first := newClient(t, url), serve(t, url)
			second := serveModel(t, servicetest.Connect(t, url), "other", servicetest.Sum(1), stream.Config{})
			assert.False(t, first.StandingBy() || second.StandingBy())
			require.NoError(t, c.conn.Publish("other.b", servicetest.F32(2)))
			c.send("a", 1)
			c.expect("a", "[1]")
			c.expect("b", "[2]")
		},
		"a connection without echo takes part": func(t *testing.T) {
			url := plainServer(t)
			quiet := func() *service {
				return serveModel(t, servicetest.Connect(t, url, nats.NoEcho()), "", servicetest.Sum(1), stream.Config{})
			}
			c, first, second := newClient(t, url), quiet(), quiet()
			assert.True(t, second.StandingBy())
			c.send("a", 1)
			first.stop()
			c.send("a", 2)
			c.expect("a", "[1 3]")
		},
	})
}
