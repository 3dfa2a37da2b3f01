//go:build unix

package natsdurable_test

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/wire"
)

// A trio is a site on the first of three servers.
type trio struct {
	*site
	servers [3]*natsServer
	bases   [3]string // the start of each one's config
}

func newTrio(t *testing.T, config string) *trio {
	if testing.Short() {
		t.Skip("it waits for a cluster's elections")
	}
	t.Parallel()
	c, ports := new(trio), freePorts(3)
	for i := range c.servers {
		c.bases[i] = fmt.Sprintf("server_name: s%d\ncluster { name: test, listen: \"127.0.0.1:%s\", routes: [%s] }\n", i, ports[i], urls(ports))
		c.servers[i] = startServer(t, c.bases[i]+config)
	}
	c.site = siteAt(t, c.servers[0], "")
	c.waitFor(func() bool { return slices.ContainsFunc(c.servers[:], (*natsServer).JetStreamIsLeader) })
	return c
}

// on returns the site as a client of another server has it.
func (c *trio) on(server int) *site {
	return siteAt(c.t, c.servers[server], "")
}

// loggedMapping is what an operator would copy from a worker's log.
func (r *running) loggedMapping() string {
	config := "\nmappings {\n"
	for _, found := range regexp.MustCompile(`from=(\S+) to=(\S+)`).FindAllStringSubmatch(r.logged(), -1) {
		config += fmt.Sprintf("  %q: %q\n", found[1], found[2])
	}
	return config + "}\n"
}

func documentedMapping(t *testing.T) string {
	manual, err := os.ReadFile("../../docs/durable.md")
	require.NoError(t, err)
	return "\n" + string(regexp.MustCompile("(?s)```conf\n(mappings.*?)```").FindSubmatch(manual)[1])
}

// led counts, for each server, the streams of a kind that it leads.
func (s *site) led(kind string) map[string]int {
	streams := map[string]int{}
	for info := range s.js.ListStreams(s.t.Context()).Info() {
		if strings.HasPrefix(info.Config.Name, "pulse_result_"+kind+"_") && info.Cluster != nil {
			streams[info.Cluster.Leader]++
		}
	}
	return streams
}

// requireEvenLeaders returns once each server leads two or three of the 8 logs, and of the 8 outputs.
func (s *site) requireEvenLeaders() {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.Equal(t, map[string]int{"s0": 3, "s1": 3, "s2": 2}, s.led("in"))
		assert.Equal(t, map[string]int{"s0": 3, "s1": 2, "s2": 3}, s.led("out"))
	}, servicetest.Patience, 250*time.Millisecond)
}

// held returns a stream's leader, and how many of its messages match a filter.
func (s *site) held(kind, filter string) (leader string, count uint64) {
	info, err := s.stream(kind).Info(s.t.Context(), jetstream.WithSubjectFilter(filter))
	require.NoError(s.t, err)
	for _, messages := range info.State.Subjects {
		count += messages
	}
	return info.Cluster.Leader, count
}

// The users have only the documented permissions.
func TestLeadersAndTheirLoadAreSpreadOverThreeServers(t *testing.T) {
	c := newTrio(t, documentedUsers(t)+documentedMapping(t))
	config := natsdurable.Config{Replicas: 3, MaxBytes: 256 << 20, Stream: patient.Stream}
	worker := c.as("worker").start(config)
	require.Equal(t, documentedMapping(t), worker.loggedMapping())
	calls := c.as("producer").calls(64, 3)
	calls.sendPart()
	c.requireEvenLeaders()

	c.servers[1].stop()
	c.waitFor(func() bool {
		logs := c.led("in")
		return logs["s0"]+logs["s2"] == 8
	})
	calls.sendPart()
	c.servers[1].start()
	c.requireEvenLeaders()
	calls.end()
	calls.requireWhole(c.as("reader").results())

	_, shared := c.held("in", "_PULSE.result.in.*.data.>")
	require.Zero(t, shared)
	for kind, filter := range map[string]string{"in_": "signal.>", "out_": "_PULSE.result.out.*.result.>"} {
		messages := map[string]uint64{}
		for partition := range 8 {
			leader, count := c.held(kind+strconv.Itoa(partition), filter)
			messages[leader] += count
		}
		t.Log(kind, messages)
		counts := slices.Collect(maps.Values(messages))
		require.Len(t, counts, 3)
		require.Less(t, slices.Max(counts), 2*slices.Min(counts), "8 partitions fall 3, 3 and 2")
	}
	var bound int64
	for _, info := range c.streams() {
		bound += info.Config.MaxBytes
	}
	require.LessOrEqual(t, bound, config.MaxBytes)
	require.NotContains(t, worker.logged(), "Violation")
}

func TestAWorkerThatMayNotMoveLeadersSaysSoAndServes(t *testing.T) {
	c := newTrio(t, strings.Replace(documentedUsers(t), `, "$JS.API.STREAM.LEADER.STEPDOWN.*"`, "", 1))
	worker, calls := c.as("worker").start(natsdurable.Config{Partitions: 1, Replicas: 3}), c.calls(2, 1)
	c.waitFor(func() bool { // The plan has it on s0.
		_, _ = c.conn.Request("$JS.API.STREAM.LEADER.STEPDOWN.pulse_result_in_0", []byte(`{"placement":{"preferred":"s2"}}`), time.Second)
		return c.led("in")["s2"] == 1
	})
	c.waitFor(func() bool { return strings.Contains(worker.logged(), "may not spread") })
	calls.end()
	calls.requireWhole(c.results())
	worker.await(nil, "")
	require.Equal(t, 1, strings.Count(worker.logged(), "may not spread"))
}

func TestAStoreOfEachFormatMovesToTheLogsOfItsPartitions(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"store-v1.json", "store-v2.json"} {
		t.Run(file, func(t *testing.T) { newTrio(t, plainServer).moveFixture(file) })
	}
}

func (c *trio) moveFixture(file string) {
	t := c.t
	for _, stored := range readFixture(t, file) {
		c.restore(stored)
	}
	const pending, mapped = fixtureCut + 100, fixtureCut + 200
	c.publish("signal.old", fixtureSignal[fixtureCut:pending])
	first := c.start(fixtureConfig)
	first.crash()
	c.publish("signal.old", fixtureSignal[pending:mapped])
	c.servers[0].reload(c.bases[0] + plainServer + first.loggedMapping())
	c.publish("signal.old", fixtureSignal[mapped:], "Pulse-End", "1")

	c.start(fixtureConfig)
	heard := servicetest.ReadEnds(t, c.results(), 1)["old"]
	require.Equal(t, requested, heard.Statuses)
	require.InDeltaSlice(t, levels(fixtureSignal), heard.Values, 1e-4)
	require.Greater(t, c.stream("in_0").CachedInfo().State.NumSubjects, uint64(1))
}

func TestWhatTheReleaseStoredMovesToTheLogsOfItsPartitions(t *testing.T) {
	testkit.ReleaseBinary(t)
	c := newTrio(t, plainServer)
	c.upgraded = func(worker *running) { c.servers[0].reload(c.bases[0] + plainServer + worker.loggedMapping()) }
	c.resumeFromRelease(summingModel(t), "", "s16le", servicetest.Noise(1, 800), syscall.SIGKILL)
	_, mapped := c.held("in_0", "signal.moved.>")
	require.EqualValues(t, 3, mapped)
}

// A worker changes the store only by what it publishes. So one that is cut off before each of those messages
// in turn stands for a kill at any point. No input has an offset, which could mend a loss or a repeat.
func TestTheMoveSurvivesAKillAtAnyPoint(t *testing.T) {
	c := newTrio(t, plainServer)
	c.model, c.inputs = alarm(1e9), sensor
	config := natsdurable.Config{Partitions: 1, Checkpoint: time.Hour, Retention: 2 * time.Hour, Stream: patient.Stream}
	first := c.start(config)
	c.publish("signal.a", servicetest.F32(1))
	first.stop()
	c.publish("signal.a", servicetest.F32(2))
	c.servers[0].reload(c.bases[0] + plainServer + first.loggedMapping())
	c.publish("signal.a", servicetest.F32(4))

	// Attempts get further and further into the move. Each count is tried twice, since what is stored is not written again.
	unmapped, want, sum := c.on(1), "1 3 7", 7
	for attempt := 2; c.checkpointed() < 1<<52; attempt++ {
		c.killAfter(config, attempt/2, `_PULSE\.result\.(state\.0\.(piece|manifest)|out\.0\.result)`, "a log of its own")
	}

	// The second server lacks the mapping. Its input is run all the same, and replays in the same order.
	worker, reader := c.start(config), c.results()
	for _, client := range []*site{unmapped, c.site, unmapped} {
		client.publish("signal.a", servicetest.F32(float32(sum+1)))
		sum += sum + 1
		want += " " + strconv.Itoa(sum)
		for !slices.Equal(servicetest.Next(t, reader).Values, []float32{float32(sum)}) {
		}
	}
	require.Contains(t, worker.logged(), "give every server the mapping")
	worker.crash()
	c.publish("signal.a", servicetest.F32(1), "Pulse-End", "1")
	c.start(config)
	require.Equal(t, want+" 64 END:request", story(t, c.results()))
}

func TestSettingsAndLossesHoldInTheLogsOfPartitions(t *testing.T) {
	c := newTrio(t, plainServer)
	c.model, c.inputs = alarm(5), sensor
	config := natsdurable.Config{In: "plant.*.*.heat", Partitions: 3, MaxBytes: 3 << 20, Stream: patient.Stream}
	worker := c.start(config)
	c.servers[0].reload(c.bases[0] + plainServer + worker.loggedMapping())
	of := func(id string) *natsio.Reader {
		return servicetest.Reader(t, c.conn, natsio.ReaderConfig{Stream: id, Durable: true, Replay: true})
	}
	send := func(from *site, id string, value float32, headers ...string) {
		from.publish("plant."+id+".heat", servicetest.F32(value), headers...)
	}

	send(c.site, "line.a", 3)
	servicetest.Next(t, of("line.a"))
	require.NoError(t, worker.SetSettings(t.Context(), map[string]pulse.Settings{"line.a": alarm(2).Settings()}))
	send(c.site, "line.a", 3, "Pulse-End", "1")
	require.Equal(t, "3 6 start@1 end@2 END:request", story(t, of("line.a")))

	// The log holds 13 of these, so it must be trimmed.
	producer, err := natsio.NewProducer(c.conn, natsio.ProducerConfig{Prefix: config.In, Stream: "line.a", Durable: true})
	require.NoError(t, err)
	for range 20 {
		require.NoError(t, producer.Send(t.Context(), make([]byte, 16<<10)))
	}
	require.NoError(t, producer.End(t.Context()))

	// Input leaves either log unread. Both ids are of the partition that has moved.
	ids := slices.DeleteFunc([]string{"line.b", "line.c", "line.d", "line.e", "line.f", "line.g", "line.h", "line.i", "line.j"}, func(id string) bool {
		return wire.PartitionOf(id, 3) != wire.PartitionOf("line.a", 3)
	})
	for i, log := range []string{"in", "in_" + strconv.Itoa(wire.PartitionOf("line.a", 3))} {
		send(c.site, ids[i], 1)
		servicetest.Next(t, of(ids[i]))
		worker.stop()
		send(c.on(1-i), ids[i], 2)
		require.NoError(t, c.stream(log).Purge(t.Context()))
		worker = c.start(config)
		send(c.site, ids[i], 4, "Pulse-End", "1")
		require.Equal(t, "1 GAP 4 END:request", story(t, of(ids[i])), log)
	}
}

func TestAClusterWithFewStreamsKeepsToTheSharedLogUntilItHasMore(t *testing.T) {
	c := newTrio(t, account("max_streams: 7"))
	first, calls := c.start(patient), c.calls(4, 2)
	require.Len(t, c.streams(), 4)
	require.Contains(t, first.logged(), `max_streams" to=8`)
	calls.sendPart()

	const inAccount = `mappings { "signal.*": "signal.{{wildcard(1)}}.result.{{partition(2,1)}}.of2" }, users:`
	for i, server := range c.servers {
		server.reload(c.bases[i] + account("max_streams: 8"))
	}
	for range 2 { // These die after they have shrunk the shared log, and after they have made one of two logs.
		c.killAfter(patient, 1, `\$JS\.API\.STREAM\.(CREATE|UPDATE)`, "took a partition")
	}
	c.start(patient) // The first worker keeps a partition, and must find its new log.
	c.servers[0].reload(c.bases[0] + strings.Replace(account("max_streams: 8"), "users:", inAccount, 1))
	calls.end()
	calls.requireWhole(c.results())
	require.Contains(t, first.logged(), "a log of its own")
}

// killAfter runs a worker until it has published on a subject so many times and is about to again, or has logged a text.
func (s *site) killAfter(config natsdurable.Config, writes int, subject, text string) {
	cut := *s
	cut.url, cut.login = cutAfter(s.t, s.url, writes, regexp.MustCompile("PUB "+subject)), []nats.Option{nats.NoReconnect()}
	worker := cut.launch(config)
	s.waitFor(func() bool { return worker.conn.IsClosed() || strings.Contains(worker.logged(), text) })
	worker.crash()
}

// cutAfter returns the URL of a relay to a server. It hangs up ahead of a write that follows so many others.
func cutAfter(t *testing.T, url string, writes int, write *regexp.Regexp) string {
	return "nats://127.0.0.1:" + listen(t, func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", strings.TrimPrefix(url, "nats://"))
		if err != nil {
			return
		}
		defer upstream.Close()
		go func() { _, _ = io.Copy(client, upstream) }()
		for lines := bufio.NewReader(client); err == nil; {
			var line []byte
			line, err = lines.ReadBytes('\n')
			if write.Match(line) {
				writes--
			}
			if writes < 0 {
				return
			}
			_, _ = upstream.Write(line)
		}
	})
}
