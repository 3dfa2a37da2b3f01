package natsdurable_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
)

// backUp copies some of the store's streams, and returns a function that puts the copies back.
func (s *site) backUp(kinds []string) (restore func()) {
	streams, backup := filepath.Join(s.server.dir, "store", "jetstream", "$G", "streams"), s.t.TempDir()
	whileStopped := func(from, to string) {
		s.server.stop()
		for _, kind := range kinds {
			name := "pulse_result_" + kind
			require.NoError(s.t, os.RemoveAll(filepath.Join(to, name)))
			require.NoError(s.t, os.CopyFS(filepath.Join(to, name), os.DirFS(filepath.Join(from, name))))
		}
		s.server.start()
		s.waitFor(func() bool { return s.conn.FlushTimeout(time.Second) == nil })
	}
	whileStopped(streams, backup)
	return func() { whileStopped(backup, streams) }
}

func (s *site) refuseTicks() (allow func()) {
	config := s.stream("in").CachedInfo().Config
	take := func(subjects []string) {
		changed := config
		changed.Subjects = subjects
		_, err := s.js.UpdateStream(s.t.Context(), changed)
		require.NoError(s.t, err)
	}
	take(slices.DeleteFunc(slices.Clone(config.Subjects), func(subject string) bool { return strings.HasSuffix(subject, ".tick") }))
	return func() { take(config.Subjects) }
}

// No message has an offset, so only the worker can tell of the loss.
func TestAStoreThatLostItsLatestMessagesGoesOnWithAGap(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rewound    []string
		checkpoint time.Duration
		// stop ends the worker before the loss.
		stop func(*running)
		// mapped has the partition's log lead, and input has the lost messages go by the shared log all the same.
		mapped bool
		input  string
		// tickless has the log take no tick from before the backup until after the loss.
		tickless bool
	}{
		"all of it, under a worker":             {rewound: []string{"in", "state", "out_0"}, checkpoint: time.Minute},
		"the log, under a worker":               {rewound: []string{"in"}, checkpoint: 50 * time.Millisecond},
		"the log, after its last tick":          {rewound: []string{"in"}, checkpoint: time.Minute, tickless: true},
		"the log, before its checkpoint":        {rewound: []string{"in"}, checkpoint: time.Minute, stop: (*running).stop},
		"the log, before its results":           {rewound: []string{"in"}, checkpoint: time.Minute, stop: (*running).crash},
		"a partition's log, under a worker":     {rewound: []string{"in_0"}, checkpoint: 50 * time.Millisecond, mapped: true},
		"a partition's log, before its results": {rewound: []string{"in_0"}, checkpoint: time.Minute, stop: (*running).crash, mapped: true},
		"the shared log behind a partition's":   {rewound: []string{"in"}, checkpoint: time.Minute, stop: (*running).stop, mapped: true, input: ".reading"},
	} {
		t.Run(name, func(t *testing.T) {
			s := map[bool]func(*testing.T) *site{false: newSite, true: newMappedSite}[c.mapped](t)
			s.model, s.inputs = alarm(100), sensor
			config := natsdurable.Config{Partitions: 1, Checkpoint: c.checkpoint}
			worker := s.start(config)
			awaitSum := func(sum float32) {
				reader := s.results()
				defer reader.Close()
				for !slices.Equal(servicetest.Next(t, reader).Values, []float32{sum}) {
				}
			}
			s.publish("signal.a", servicetest.F32(1))
			awaitSum(1)
			allowTicks := func() {}
			if c.tickless {
				allowTicks = s.refuseTicks()
			}
			restore := s.backUp(c.rewound)
			const lost = 300 // Ticks do not make up for that many while the test lasts.
			for range lost {
				s.publish("signal.a"+c.input, servicetest.F32(1))
			}
			awaitSum(1 + lost)
			if c.stop != nil {
				c.stop(worker)
			}
			restore()
			allowTicks()

			s.publish("signal.a"+c.input, servicetest.F32(0.5))
			if c.stop != nil {
				worker = s.start(config)
			}
			awaitSum(0.5)
			worker.await(nil, "")
			worker.crash() // Its successor must neither repeat nor hold back anything.
			live := servicetest.Reader(t, s.conn, natsio.ReaderConfig{Durable: true})
			s.publish("signal.a", servicetest.F32(2), "Pulse-End", "1")
			s.start(config)
			require.Equal(t, "2.5 END:request", story(t, live))
			require.Regexp(t, `^1 [^G]*GAP 0.5 2.5 END:request$`, story(t, s.results()))
		})
	}
}

func TestAPartitionWithALogAnnouncesTheLossOfAnotherStream(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"in", "state"} {
		t.Run(kind, func(t *testing.T) {
			s := newMappedSite(t)
			s.model, s.inputs = alarm(100), sensor
			config := natsdurable.Config{Partitions: 1}
			worker, reader := s.start(config), s.results()
			for _, subject := range []string{"signal.a", "signal.a.reading"} {
				s.publish(subject, servicetest.F32(1))
				servicetest.Next(t, reader)
			}
			worker.stop()
			require.NoError(t, s.js.DeleteStream(t.Context(), "pulse_result_"+kind))
			s.start(config)
			s.publish("signal.a.reading", servicetest.F32(4), "Pulse-End", "1")
			require.Equal(t, "GAP 4 END:request", story(t, reader))
		})
	}
}
