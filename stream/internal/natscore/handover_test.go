package natscore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

func plainServer(t *testing.T) string { return servicetest.Server(t, embedded.Options{}).URL() }

func cluster(t *testing.T) (urls []string) {
	const config = `cluster: {name: c, listen: "127.0.0.1:-1", pool_size: -1, no_advertise: true, routes: [%s]}`
	var servers []*servicetest.Configured
	var routes []string
	for range 3 {
		server := servicetest.Configure(t, fmt.Sprintf(config, strings.Join(routes, ",")))
		servers, urls, routes = append(servers, server), append(urls, server.ClientURL()), append(routes, fmt.Sprintf(`"nats://%s"`, server.ClusterAddr()))
	}
	for _, server := range servers {
		eventually(t, "the cluster forms", func() bool { return server.NumRemotes() == 2 })
	}
	return urls
}

// rollUnderLoad replaces the service again and again under live streams, each time on the next server.
// A busy machine can make one server lag another by any time, so in a cluster only offsets promise exact results.
func rollUnderLoad(t *testing.T, urls []string) {
	const streams = 60
	model := servicetest.Meter(1)
	reader := servicetest.Reader(t, servicetest.Connect(t, urls[0]), natsio.ReaderConfig{})
	owner := serveMeter(t, urls[0], model)
	var conns []*nats.Conn
	for i := range 4 {
		conns = append(conns, servicetest.Connect(t, urls[i%len(urls)]))
	}
	for _, conn := range conns { // A cluster takes a moment to spread a subscription.
		eventually(t, "the service is reached", func() bool {
			_, err := conn.RequestMsg(&nats.Msg{Subject: "signal.x", Header: nats.Header{"Pulse-Query": {"1"}}}, time.Second)
			return err == nil
		})
	}
	fleet := servicetest.StartFleet(t, conns, streams, servicetest.Hop+1, 32*time.Millisecond)
	for i := range 4 {
		next := serveMeter(t, urls[(i+1)%len(urls)], model)
		require.True(t, next.StandingBy())
		fleet.Pass(3)
		owner.stop()
		require.False(t, next.StandingBy())
		owner = next
	}
	fleet.Pass(3)
	sent := fleet.End()
	for id, heard := range servicetest.ReadEnds(t, reader, streams) {
		require.Equal(t, []stream.Status{{Event: stream.End, Reason: stream.EndRequest}}, heard.Statuses, id)
		if len(urls) == 1 || fleet.SendsOffsets(id) {
			require.Equal(t, servicetest.Run(model, servicetest.Decode(signal.S16LE, sent[id]), true), heard.Values, id)
		}
	}
}

func TestHandoverUnderLoad(t *testing.T) {
	t.Run("one server", func(t *testing.T) { rollUnderLoad(t, []string{plainServer(t)}) })
	t.Run("a cluster", func(t *testing.T) {
		if testing.Short() {
			t.Skip("emulated or traced, servers lag each other by more than a handover lasts")
		}
		rollUnderLoad(t, cluster(t))
	})
}

func TestHandover(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){
		"of two standbys, one inherits": func(t *testing.T) {
			url := plainServer(t)
			c, services := newClient(t, url), []*service{serve(t, url), serve(t, url), serve(t, url)}
			c.send("a", 1)
			services[0].stop()
			c.send("a", 2)
			c.expect("a", "[1 3]")
			require.NotEqual(t, services[1].StandingBy(), services[2].StandingBy())
			for _, s := range services[1:] {
				if !s.StandingBy() {
					s.stop()
					break
				}
			}
			c.send("a", 3)
			c.end("a")
			c.expect("a", "[1 3 6] end request")
		},
		"when all stop at once, each stream ends once": func(t *testing.T) {
			url := plainServer(t)
			for i := range 5 {
				c, services := newClient(t, url), []*service{serve(t, url), serve(t, url), serve(t, url)}
				c.send("a", 1)
				var stopping sync.WaitGroup
				for k, s := range services {
					stopping.Go(func() {
						time.Sleep(time.Duration(k*i) * 20 * time.Millisecond)
						s.stop()
					})
				}
				stopping.Wait()
				require.NoError(t, c.conn.Publish("result.a.status", []byte(`{"event":"end","reason":"idle"}`)))
				c.expect("a", "[1] end shutdown end idle")
			}
		},
		"state larger than a message arrives whole, and its file goes": func(t *testing.T) {
			url, file := servicetest.Configure(t, "max_payload: 1024").ClientURL(), filepath.Join(t.TempDir(), "state")
			c, first := newClient(t, url), serveModel(t, servicetest.Connect(t, url), "", servicetest.Sum(1), stream.Config{StateFile: file})
			for i := range 100 {
				c.send(fmt.Sprint(i), float32(i))
			}
			serve(t, url)
			first.stop()
			assert.NoFileExists(t, file)
			for i := range 100 {
				c.send(fmt.Sprint(i), 1)
				c.expect(fmt.Sprint(i), fmt.Sprint([]int{i, i + 1}))
			}
		},
		"a standby that stops leaves its own file alone": func(t *testing.T) {
			url, config := plainServer(t), stream.Config{StateFile: filepath.Join(t.TempDir(), "state")}
			c, first := newClient(t, url), serveModel(t, servicetest.Connect(t, url), "", servicetest.Sum(1), config)
			c.send("a", 1)
			first.stop()
			other := serve(t, url)
			standby := serveModel(t, servicetest.Connect(t, url), "", servicetest.Sum(1), config)
			before, err := os.ReadFile(config.StateFile)
			require.NoError(t, err)
			assert.Empty(t, standby.IDs())
			standby.stop()
			after, err := os.ReadFile(config.StateFile)
			require.NoError(t, err)
			assert.Equal(t, before, after)
			other.stop()
		},
		"a new threshold keeps the streams, and a new model restarts them": func(t *testing.T) {
			url, data := plainServer(t), servicetest.Noise(1, 30*servicetest.Hop)
			c, first := newClient(t, url), serveMeter(t, url, servicetest.Meter(1))
			for _, id := range []string{"kept", "restarted"} {
				c.publish(stream.Message{Stream: id, Data: data[:len(data)/2]})
			}
			second := serveMeter(t, url, servicetest.MeterLoudAt(1, 3))
			first.stop()
			c.publish(stream.Message{Stream: "kept", Data: data[len(data)/2:], End: true})
			serveMeter(t, url, servicetest.Meter(2))
			second.stop()
			c.publish(stream.Message{Stream: "restarted", Data: data[len(data)/2:], End: true})

			heard, samples := servicetest.ReadEnds(t, c.reader, 2), servicetest.Decode(signal.S16LE, data)
			assert.Len(t, heard["kept"].Statuses, 1)
			assert.Equal(t, servicetest.Run(servicetest.Meter(1), samples, true), heard["kept"].Values)
			assert.Equal(t, stream.Gap, heard["restarted"].Statuses[0].Event)
			assert.Equal(t, servicetest.Run(servicetest.Meter(2), samples[len(samples)/2:], true), heard["restarted"].Values)
		},
		"if the heir is cut off, the owner loses no input and ends the streams": func(t *testing.T) {
			url := plainServer(t)
			c, cable, first := newClient(t, url), newCable(t, url), serve(t, url)
			second := serve(t, cable.url)
			c.send("a", 1)
			_, err := c.conn.Subscribe("_PULSE.result.core.signal", func(msg *nats.Msg) {
				if strings.Contains(string(msg.Data), `"Kind":"mark"`) {
					cable.plug(false)
				}
			})
			require.NoError(t, err)
			require.NoError(t, c.conn.Flush())
			var stopping sync.WaitGroup
			stopping.Go(first.stop)
			second.awaitProblem(t, "connection")
			c.send("a", 2)
			stopping.Wait()
			c.expect("a", "[1 3] end shutdown")
			second.stop() // It must not wait for the rest of the handover.
		},
	})
}
