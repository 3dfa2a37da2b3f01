package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// leastPermissions are those of the manual.
const leastPermissions = `
authorization {
  timeout: 60
  users: [
    {user: service, password: service, permissions: {
      publish: ["result.>", "_INBOX.>", "_PULSE.result.core.>", "_PULSE.result.beat"]
      subscribe: ["signal.>", "_PULSE.result.core.>", "_PULSE.result.beat"]
    }}
    {user: producer, password: producer, permissions: {publish: ["signal.>"], subscribe: ["result.>", "_INBOX.>"]}}
  ]
}
`

func TestPartitionsHaveAConnectionEachAndAreHandedOverInOrder(t *testing.T) {
	t.Parallel()
	const streams, partitions = 24, 3
	broker := servicetest.Configure(t, leastPermissions)
	flags := []string{halving(t, "half"), "--nats", broker.URLOf("service"), "--partitions", strconv.Itoa(partitions), "--format=s16le", "--http=127.0.0.1:0"}
	first, _ := launchServe(t, flags...)
	conn := servicetest.Connect(t, broker.URLOf("producer"))

	// Without the mapping the service says what to add, and that is all it takes.
	publishFloats(t, conn, "signal.early", []float32{1})
	readyz := first.stdout.await(t, `(http://[^/;\s]+)`) + "/readyz"
	var status int
	var reason string
	eventually(t, "it is not ready", func() bool {
		status, reason = fetch(t, readyz)
		return status != http.StatusOK && strings.Contains(reason, "mappings:")
	})
	broker.Reconfigure(leastPermissions + reason[strings.Index(reason, "mappings:"):])

	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{})
	fleet := servicetest.StartFleet(t, []*nats.Conn{conn}, streams, 5, 32*time.Millisecond)
	second, _ := launchServe(t, flags...)
	second.stdout.await(t, `(; half stands by)`)
	fleet.Pass(2)
	first.stop()
	fleet.Pass(2)
	sent := fleet.End()
	for id, heard := range servicetest.ReadEnds(t, reader, streams) {
		require.Equal(t, []stream.Status{{Event: stream.End, Reason: stream.EndRequest}}, heard.Statuses, id)
		samples := servicetest.Decode(signal.S16LE, sent[id])
		want, before := make([]float32, len(samples)), float32(0)
		for i, sample := range samples {
			want[i], before = (sample+before)/2, sample
		}
		require.Equal(t, want, heard.Values, id)
	}

	connections, err := broker.Connz(&server.ConnzOptions{SubscriptionsDetail: true})
	require.NoError(t, err)
	readers := map[uint64]bool{}
	for _, c := range connections.Conns {
		for _, sub := range c.SubsDetail {
			if strings.HasPrefix(sub.Subject, "signal.") && sub.Msgs > 0 && strings.HasSuffix(sub.Subject, ">") {
				readers[c.Cid] = true
			}
		}
	}
	assert.Len(t, readers, partitions)
}

func TestAMappingForAnotherCountOfPartitionsIsNamed(t *testing.T) {
	t.Parallel()
	broker := servicetest.Configure(t, `mappings: {"signal.*": "signal.4.{{partition(4,1)}}.{{wildcard(1)}}"}`)
	service, _ := launchServe(t, halving(t, "half"), "--nats", broker.ClientURL(), "--partitions=2", "--http=127.0.0.1:0")
	publishFloats(t, servicetest.Connect(t, broker.ClientURL()), "signal.a", []float32{1})
	readyz := service.stdout.await(t, `(http://[^/;\s]+)`) + "/readyz"
	eventually(t, "it is not ready", func() bool {
		status, reason := fetch(t, readyz)
		return status != http.StatusOK && strings.Contains(reason, "into 4 partitions, and --partitions is 2")
	})
}

func TestTheEmbeddedServerMapsPartitionsItself(t *testing.T) {
	t.Parallel()
	_, url := launchServe(t, halving(t, "half"), "--partitions=2", "--in=plant.*.x.*.level")
	conn := servicetest.Connect(t, url)
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{In: "plant.*.x.*.level"})
	for pump := range 4 {
		publishFloats(t, conn, fmt.Sprintf("plant.a.x.%d.level", pump), []float32{0.5, 0.25}, "Pulse-End", "1")
	}
	heard := servicetest.ReadEnds(t, reader, 4)
	for pump := range 4 {
		assert.Equal(t, []float32{0.25, 0.375}, heard[fmt.Sprint("a.", pump)].Values)
	}
}

func TestPipelinesShareAConnectionIfTheServerTakesNoMore(t *testing.T) {
	t.Parallel()
	broker := servicetest.Configure(t, "max_connections: 2")
	conn := servicetest.Connect(t, broker.ClientURL())
	launchServe(t, halving(t, "one"), halving(t, "two"), "--nats", broker.ClientURL())
	for _, name := range []string{"one", "two"} {
		reader := servicetest.Reader(t, conn, natsio.ReaderConfig{Prefix: "result." + name})
		publishFloats(t, conn, "signal."+name+".a", []float32{0.5}, "Pulse-End", "1")
		assert.Equal(t, []float32{0.25}, servicetest.ReadEnds(t, reader, 1)["a"].Values)
	}
}
