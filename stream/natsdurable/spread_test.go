//go:build unix

package natsdurable_test

import (
	"bufio"
	"context"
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

// newUnmappedSite is for tests that need the logs of partitions and the mapping's arrival, but no elections.
func newUnmappedSite(t *testing.T) *site {
	if testing.Short() {
		t.Skip("it starts many workers")
	}
	return newSiteWithLogs(t, plainServer)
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

// led counts, for each server, the streams of a kind that it leads. It asks each stream, as a worker does,
// since a list needs the cluster's own leader and can leave streams out while a server is away.
func (s *site) led(kind string) map[string]int {
	streams := map[string]int{}
	for partition := range 8 {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
		found, err := s.js.Stream(ctx, fmt.Sprintf("pulse_result_%s_%d", kind, partition))
		cancel()
		if err == nil && found.CachedInfo().Cluster != nil {
			streams[found.CachedInfo().Cluster.Leader]++
		}
	}
	return streams
}

// requireEvenLeaders returns once each server leads two or three of the 8 streams of each kind.
func (s *site) requireEvenLeaders(kinds ...string) {
	s.t.Helper()
	even := map[string]map[string]int{"in": {"s0": 3, "s1": 3, "s2": 2}, "out": {"s0": 3, "s1": 2, "s2": 3}}
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		for _, kind := range kinds {
			assert.Equal(t, even[kind], s.led(kind), kind)
		}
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
	c.requireEvenLeaders("in")
	calls := c.as("producer").calls(64, 3)
	calls.sendPart()
	moves, err := c.conn.SubscribeSync("$JS.API.STREAM.LEADER.STEPDOWN.*")
	require.NoError(t, err)

	c.servers[1].stop()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		logs := c.led("in")
		assert.Equal(t, 8, logs["s0"]+logs["s2"], logs)
	}, servicetest.Patience, 250*time.Millisecond)
	calls.sendPart()
	c.servers[1].start()
	c.requireEvenLeaders("out")
	require.NoError(t, c.conn.Flush())
	asked, _, err := moves.Pending()
	require.NoError(t, err)
	require.Positive(t, asked)
	for range asked {
		move, err := moves.NextMsg(servicetest.Patience)
		require.NoError(t, err)
		require.Contains(t, move.Subject, "_out_", "a log with open streams would drop their plain publishes")
	}
	require.NoError(t, moves.Unsubscribe())
	calls.end()
	calls.requireWhole(c.as("reader").results())
	c.requireEvenLeaders("in", "out")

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
	require.NotContains(t, worker.logged(), "Violation")

	// A worker that may not move leaders says so, and serves.
	c.servers[0].reload(c.bases[0] + strings.Replace(documentedUsers(t), `, "$JS.API.STREAM.LEADER.STEPDOWN.*"`, "", 1) + documentedMapping(t))
	c.waitFor(func() bool { // The plan has it on s0.
		_, _ = c.conn.Request("$JS.API.STREAM.LEADER.STEPDOWN.pulse_result_in_0", []byte(`{"placement":{"preferred":"s2"}}`), time.Second)
		logs := c.led("in")
		return logs["s1"]+logs["s2"] > 5
	})
	c.waitFor(func() bool { return strings.Contains(worker.logged(), "may not spread") })
	live, calls := servicetest.Reader(t, c.conn, natsio.ReaderConfig{Durable: true}), c.calls(2, 1)
	calls.end()
	calls.requireWhole(live)
	worker.await(nil, "")
	require.Equal(t, 1, strings.Count(worker.logged(), "may not spread"))
}

func TestAStoreOfEachFormatMovesToTheLogsOfItsPartitions(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"store-v1.json", "store-v2.json"} {
		t.Run(file, func(t *testing.T) { newUnmappedSite(t).moveFixture(file) })
	}
}

func (s *site) moveFixture(file string) {
	t := s.t
	for _, stored := range readFixture(t, file) {
		s.restore(stored)
	}
	const pending, mapped = fixtureCut + 100, fixtureCut + 200
	s.publish("signal.old", fixtureSignal[fixtureCut:pending])
	first := s.start(fixtureConfig)
	first.crash()
	s.publish("signal.old", fixtureSignal[pending:mapped])
	s.server.reload(plainServer + first.loggedMapping())
	s.publish("signal.old", fixtureSignal[mapped:], "Pulse-End", "1")

	s.start(fixtureConfig)
	heard := servicetest.ReadEnds(t, s.results(), 1)["old"]
	require.Equal(t, requested, heard.Statuses)
	require.InDeltaSlice(t, levels(fixtureSignal), heard.Values, 1e-4)
	require.Greater(t, s.stream("in_0").CachedInfo().State.NumSubjects, uint64(1))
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
	s := newUnmappedSite(t)
	s.model, s.inputs = alarm(1e9), sensor
	config := natsdurable.Config{Partitions: 1, Checkpoint: time.Hour, Retention: 2 * time.Hour, Stream: patient.Stream}
	first := s.start(config)
	s.publish("signal.a", servicetest.F32(1))
	first.stop()
	s.publish("signal.a", servicetest.F32(2))
	s.server.reload(plainServer + mapping)
	s.publish("signal.a", servicetest.F32(4))

	// Attempts get further and further into the move. Each count is tried twice, since what is stored is not written again.
	want, sum := "1 3 7", 7
	for attempt := 2; s.checkpointed() < 1<<52; attempt++ {
		s.killAfter(config, attempt/2, `_PULSE\.result\.(state\.0\.(piece|manifest)|out\.0\.result)`, "a log of its own")
	}

	// Input that the mapping misses is run all the same, and replays in the same order.
	worker, reader := s.start(config), s.results()
	for _, subject := range []string{"signal.a.reading", "signal.a", "signal.a.reading"} {
		s.publish(subject, servicetest.F32(float32(sum+1)))
		sum += sum + 1
		want += " " + strconv.Itoa(sum)
		for !slices.Equal(servicetest.Next(t, reader).Values, []float32{float32(sum)}) {
		}
	}
	require.Contains(t, worker.logged(), "give every server the mapping")
	worker.crash()
	s.publish("signal.a", servicetest.F32(1), "Pulse-End", "1")
	s.start(config)
	require.Equal(t, want+" 64 END:request", story(t, s.results()))
}

func TestSettingsAndLossesHoldInTheLogsOfPartitions(t *testing.T) {
	s := newUnmappedSite(t)
	s.model, s.inputs = alarm(5), sensor
	config := natsdurable.Config{In: "plant.*.*.heat", Partitions: 3, MaxBytes: 3 << 19, Stream: patient.Stream}
	worker := s.start(config)
	mapped := plainServer + worker.loggedMapping()
	s.server.reload(mapped)
	of := func(id string) *natsio.Reader {
		return servicetest.Reader(t, s.conn, natsio.ReaderConfig{Stream: id, Durable: true, Replay: true})
	}
	send := func(id string, value float32, headers ...string) {
		s.publish("plant."+id+".heat", servicetest.F32(value), headers...)
	}

	send("line.a", 3)
	servicetest.Next(t, of("line.a"))
	require.NoError(t, worker.SetSettings(t.Context(), map[string]pulse.Settings{"line.a": alarm(2).Settings()}))
	send("line.a", 3, "Pulse-End", "1")
	require.Equal(t, "3 6 start@1 end@2 END:request", story(t, of("line.a")))

	// The log holds 13 of these, so it must be trimmed.
	producer, err := natsio.NewProducer(s.conn, natsio.ProducerConfig{Prefix: config.In, Stream: "line.a", Durable: true})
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
		send(ids[i], 1)
		servicetest.Next(t, of(ids[i]))
		worker.stop()
		s.server.reload([]string{plainServer + "\nmappings {}", mapped}[i])
		send(ids[i], 2)
		s.server.reload(mapped)
		require.NoError(t, s.stream(log).Purge(t.Context()))
		worker = s.start(config)
		send(ids[i], 4, "Pulse-End", "1")
		require.Equal(t, "1 GAP 4 END:request", story(t, of(ids[i])), log)
	}
}

func TestAClusterWithFewStreamsKeepsToTheSharedLogUntilItHasMore(t *testing.T) {
	c := newTrio(t, account("max_streams: 7"))
	first, calls := c.start(patient), c.calls(4, 2)
	room := c.stream("in").CachedInfo().Config.MaxBytes
	require.Len(t, c.streams(), 4)
	require.Contains(t, first.logged(), `max_streams" to=8`)
	calls.sendPart()

	const inAccount = `mappings { "signal.*": "signal.{{wildcard(1)}}.result.{{partition(2,1)}}.of2" }, users:`
	for i, server := range c.servers {
		server.reload(c.bases[i] + account("max_streams: 8"))
	}
	c.killAfter(patient, 1, `\$JS\.API\.STREAM\.CREATE`, "took a partition") // It makes one of two logs.
	c.start(patient)                                                         // The first worker keeps a partition, and must find its new log.
	c.servers[0].reload(c.bases[0] + strings.Replace(account("max_streams: 8"), "users:", inAccount, 1))
	calls.end()
	calls.requireWhole(c.results())
	require.Contains(t, first.logged(), "a log of its own")
	require.Equal(t, room, c.stream("in").CachedInfo().Config.MaxBytes, "input that is not mapped keeps its room")
	require.Equal(t, room/2, c.stream("in_1").CachedInfo().Config.MaxBytes, "and mapped input has as much")
}

func TestALogThatHasNoRoomToGrowStaysInUse(t *testing.T) {
	s := newSiteWithLogs(t, account("max_file: 100MB"))
	s.start(natsdurable.Config{Partitions: 2, MaxBytes: 20 << 20}).stop()
	worker := s.start(natsdurable.Config{MaxBytes: 80 << 20})
	require.Contains(t, worker.logged(), "stays as it is")
	require.NotContains(t, worker.logged(), "must not map")
	require.EqualValues(t, 2, s.stream("in_1").CachedInfo().State.Msgs, "each start leaves a mark")
}

// The ticks are those of other workers, which go on while the partition's owner is behind.
func TestStreamsStayOpenAcrossAMoveThatComesLate(t *testing.T) {
	s := newMappedSite(t)
	s.model, s.inputs = alarm(1e9), sensor
	const idle, steps = 600 * time.Millisecond, 20
	config := natsdurable.Config{Partitions: 1}
	config.Stream.Limits.Idle = idle
	s.start(config).stop()
	s.publish("signal.a.reading", servicetest.F32(1))
	for range steps {
		s.publish("signal.a", servicetest.F32(0))
		s.publish(wire.StoreFor("result").Tick(), nil)
		time.Sleep(2 * idle / steps) // A longer one counts as an outage.
	}
	s.publish("signal.a", servicetest.F32(2), "Pulse-End", "1")
	s.start(config)
	require.Equal(t, strings.Repeat("1 ", 1+steps)+"3 END:request", story(t, s.results()))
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
