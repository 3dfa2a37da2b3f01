//go:build unix

package natsdurable_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/wire"
)

// summingModel needs no corpus. Its running sum shows any input that is lost or repeated.
func summingModel(t *testing.T) string {
	m := new(onnxtest.Model)
	m.Output("sum", m.Op("CumSum", nil, m.Input("x", "T", 1), m.Int(0)), "T", 1)
	return m.Write(t)
}

func (s *site) releaseWorker(ref, modelsDir string, flags ...string) *exec.Cmd {
	worker := exec.Command(testkit.ReleaseBinary(s.t), append([]string{"serve", ref, "--durable", "--nats", s.url}, flags...)...)
	worker.Env = append(os.Environ(), "PULSE_MODELS="+modelsDir, "PULSE_KERNELS=go") // The tier changes too, where there is another.
	return worker
}

func (s *site) load(ref, modelsDir string) {
	loaded, err := pipeline.Load(s.t.Context(), ref, pipeline.Options{Store: models.Store{Dir: modelsDir, Offline: true}})
	require.NoError(s.t, err)
	s.model, s.inputs = loaded.Model, loaded.Inputs
}

// A record of one stream is its rows by output, and its events and statuses without their times, which the release had wrong for some.
type record struct {
	rows  map[string][]float32
	marks map[string][]string
}

func (r *record) add(reading natsio.Reading) {
	switch {
	case reading.Status != nil:
		r.marks[reading.Output] = append(r.marks[reading.Output], string(reading.Status.Event)+" "+reading.Status.Reason)
	case reading.Event != nil:
		r.marks[reading.Output] = append(r.marks[reading.Output], reading.Event.Kind+" "+reading.Event.Label)
	default:
		r.rows[reading.Output] = append(r.rows[reading.Output], reading.Values...)
	}
}

func (s *site) recordOf(id string) record {
	r := record{map[string][]float32{}, map[string][]string{}}
	reader := servicetest.Reader(s.t, s.conn, natsio.ReaderConfig{Stream: id, Durable: true, Replay: true})
	for {
		reading := servicetest.Next(s.t, reader)
		require.False(s.t, reading.Missed)
		r.add(reading)
		if reading.Status != nil && reading.Status.Event == stream.End {
			return r
		}
	}
}

// laterStart has the values that a new stream begins with, and one of the release did not.
var laterStart = map[string]int{"openwakeword": 24}

// resumeFromRelease has the release's binary run the start of a signal, and today's worker the
// rest, part of which waits in the log. It holds the whole to a stream that only today's worker ran.
func (s *site) resumeFromRelease(ref, modelsDir, format string, data []byte, stop syscall.Signal) {
	const pieces = 16
	send := func(id string, from, to int) {
		for i := from; i < to; i++ {
			start, end := len(data)*i/pieces|min(i, 1), min(len(data)*(i+1)/pieces|1, len(data)) // Cuts fall mid-sample.
			s.publish("signal."+id, data[start:end], "Pulse-Format", format, "Pulse-Offset", strconv.Itoa(start), "Pulse-End", strconv.Itoa((i+1)/pieces))
		}
	}
	runUntil := func(from, to int, stop syscall.Signal) {
		worker := s.releaseWorker(ref, modelsDir, "--partitions", "1", "--checkpoint", "4m")
		testkit.StartUntil(s.t, worker, "ready:")
		send("moved", from, to)
		last, results := s.stream("in").CachedInfo().State.LastSeq, s.stream("out_0")
		s.waitFor(func() bool {
			msg, err := results.GetLastMsgForSubject(s.t.Context(), wire.StoreFor("result").Results(0)+".>")
			return err == nil && strings.HasPrefix(msg.Header.Get("Pulse-Place"), strconv.FormatUint(last, 10)+".")
		})
		require.NoError(s.t, worker.Process.Signal(stop))
		_, _ = worker.Process.Wait()
	}
	runUntil(0, 7, syscall.SIGTERM)
	runUntil(7, 10, stop)
	send("moved", 10, 13)

	s.load(ref, modelsDir)
	worker := s.start(natsdurable.Config{})
	if s.upgraded != nil {
		s.upgraded(worker)
	}
	send("moved", 13, pieces)
	send("whole", 0, pieces)
	want, got := s.recordOf("whole"), s.recordOf("moved")
	require.Equal(s.t, want.marks, got.marks)
	require.NotEmpty(s.t, want.rows)
	for output, rows := range want.rows {
		rows = rows[laterStart[ref]:]
		tensor := func(values []float32) streamtest.Tensors {
			return streamtest.Tensors{output: pulse.Floats(values, len(values))}
		}
		require.NoError(s.t, streamtest.Close(tensor(rows), tensor(got.rows[output])), output)
	}
}

var endings = map[string]syscall.Signal{"stopped": syscall.SIGTERM, "killed": syscall.SIGKILL}

func TestWhatTheReleaseStoredResumes(t *testing.T) {
	t.Parallel()
	testkit.ReleaseBinary(t)
	for how, stop := range endings {
		t.Run(how, func(t *testing.T) {
			newSite(t).resumeFromRelease(summingModel(t), "", "s16le", servicetest.Noise(1, 800), stop)
		})
	}
}

func TestWhatTheReleaseStoredForPublishedModelsResumes(t *testing.T) {
	t.Parallel()
	testkit.ReleaseBinary(t)
	for ref, recording := range map[string]string{"silero-vad": "speech.wav", "openwakeword": "wakewords.wav", "dtln": "noisy.wav", "gtcrn": "noisy.wav"} {
		file, err := os.ReadFile(filepath.Join(testkit.Corpus(t, "audio"), recording))
		require.NoError(t, err)
		const header, seconds = 44, 6
		for how, stop := range endings {
			t.Run(ref+" "+how, func(t *testing.T) {
				samples := file[header:min(len(file), header+2*16000*seconds)]
				newSite(t).resumeFromRelease(ref, testkit.Corpus(t, "published"), "s16le;rate=16000", samples, stop)
			})
		}
	}
}

func TestAWorkerWaitsUntilThoseOfTheReleaseHaveStopped(t *testing.T) {
	s, ref := newSite(t), summingModel(t)
	old := s.releaseWorker(ref, "")
	testkit.StartUntil(t, old, "ready:")
	s.publish("signal.a", servicetest.F32(1))
	s.load(ref, "")
	worker := s.launch(natsdurable.Config{})
	worker.await(fault.OtherStore, "stop them all")
	s.publish("signal.a", servicetest.F32(2))

	require.NoError(t, old.Process.Signal(syscall.SIGTERM))
	worker.await(nil, "")
	s.publish("signal.a", servicetest.F32(4), "Pulse-End", "1")
	require.Equal(t, "1 3 7 END:request", story(t, s.results()))

	refusal, err := s.releaseWorker(ref, "").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(refusal), "format version 2")
}

func TestAStoreThatTheReleaseCouldNotCompleteIsRepaired(t *testing.T) {
	t.Parallel()
	leaveIncomplete := func(t *testing.T) *site {
		s := newSiteOn(t, account("max_streams: 5"))
		require.Error(t, s.releaseWorker(summingModel(t), "").Run())
		require.Len(t, s.streams(), 5)
		return s
	}
	t.Run("with fewer partitions while it is empty", func(t *testing.T) {
		s := leaveIncomplete(t)
		s.serveAcrossARestart(3)
	})
	t.Run("with all its input once the limit allows", func(t *testing.T) {
		s := leaveIncomplete(t)
		calls := s.calls(16, 2)
		calls.sendPart()
		require.ErrorContains(t, s.refusal(natsdurable.Config{}), "max_streams from 5 to 10")
		s.server.reload(account("max_streams: 10"))
		s.start(natsdurable.Config{Retention: time.Hour})
		calls.end()
		calls.requireWhole(s.results())
	})
}
