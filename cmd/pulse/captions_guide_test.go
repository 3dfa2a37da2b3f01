//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	madeRecogniser = "../../stream/pipeline/testdata/recognisers/zipformer"
	muLawSilence   = 0xFF
	phoneRate      = 8000
)

// A desk runs commands as processes, in a folder where the recogniser is called english, beside a NATS server.
type desk struct {
	*testing.T
	folder, url string
}

func newDesk(t *testing.T, recogniser string) desk {
	if testing.Short() {
		t.Skip("it runs several processes")
	}
	t.Parallel()
	d := desk{t, t.TempDir(), servicetest.Server(t, embedded.Options{StoreDir: t.TempDir()}).URL()}
	d.link(recogniser, "english")
	return d
}

func (d desk) link(path, name string) {
	path, err := filepath.Abs(path)
	require.NoError(d, err)
	require.NoError(d, os.Symlink(path, filepath.Join(d.folder, name)))
}

func (d desk) command(line string) *exec.Cmd {
	program, err := os.Executable()
	require.NoError(d, err)
	line, _, _ = strings.Cut(strings.ReplaceAll(line, "nats://127.0.0.1:4222", d.url), "#")
	process := exec.Command(program, strings.Fields(line)[1:]...)
	process.Dir, process.Env = d.folder, append(os.Environ(), asCommand+"=1", "NATS_URL="+d.url)
	return process
}

// start returns once the command is ready.
func (d desk) start(line string) (*exec.Cmd, *transcript) {
	process, out := d.command(line), &transcript{}
	process.Stdout, process.Stderr = out, out
	require.NoError(d, process.Start())
	d.Cleanup(func() { _ = process.Process.Kill(); _ = process.Wait() })
	out.await(d.T, "ready")
	return process, out
}

// serve starts a service. If that has a server of its own, later commands use it.
func (d *desk) serve(line string) {
	if strings.Contains(line, "--nats") {
		d.start(line)
		return
	}
	line, _, _ = strings.Cut(line, "#")
	_, out := d.start(line + " --listen 127.0.0.1:0")
	d.url = out.await(d.T, `ready: .*<output> at ([^;\s]+)`)
}

func TestTheGuideToCaptions(t *testing.T) {
	d := newDesk(t, testkit.Corpus(t, "recognisers", "zipformer-trained"))
	d.link(testkit.Corpus(t, "speech", "phone_conf_getconfno.wav"), "call.wav")
	var printed string
	var reader *transcript
	for _, block := range regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(textOf(t, "../../docs/guides/captions.md"), -1) {
		if block[1] == "text" {
			require.NoError(t, os.WriteFile(filepath.Join(d.folder, "words.txt"), []byte(block[2]), 0o600))
			continue
		}
		for line := range strings.Lines(block[2]) {
			switch strings.Fields(line)[1] {
			case "serve":
				d.serve(line)
			case "sub":
				_, reader = d.start(line)
			default:
				printed += testkit.Output(t, d.command(line))
			}
		}
	}
	const said = "PLEASE ENTER YOUR CONFERENCE NUMBER FOLLOWED BY THE POUND KEY"
	assert.Equal(t, 4, strings.Count(printed, said), printed)
	assert.Regexp(t, `(?s)phrase +conference .* phrase +pound key`, printed)
	assert.Contains(t, textOf(t, filepath.Join(d.folder, "call.srt")), "PLEASE ENTER YOUR CONFERENCE\nNUMBER FOLLOWED BY THE POUND KEY\n")
	reader.await(t, `call captions final "`+said)
}

func TestTwentyCallersKeepTheirCaptionsWhenAWorkerIsKilled(t *testing.T) {
	t.Parallel()
	t.Run("a made model", func(t *testing.T) {
		var calls [][]byte
		for seed := range uint64(4) {
			calls = append(calls, babble(seed))
		}
		killAWorkerDuring(t, madeRecogniser, calls)
	})
	t.Run("a trained model", func(t *testing.T) {
		prompt := func(name string) []byte {
			_, samples, _ := bytes.Cut([]byte(textOf(t, testkit.Corpus(t, "speech", "phone_"+name+".wav"))), []byte("data"))
			return samples[4:]
		}
		names, pause := []string{"conf_getchannel", "conf_invalid", "at_tone_time_exactly", "conf_getconfno"}, bytes.Repeat([]byte{muLawSilence}, 3*phoneRate/2)
		var calls [][]byte
		for i, name := range names { // Each hangs up in the middle of its second sentence.
			calls = append(calls, slices.Concat(prompt(name), pause, prompt(names[(i+1)%len(names)])[:phoneRate+1000*i]))
		}
		for _, captions := range killAWorkerDuring(t, testkit.Corpus(t, "recognisers", "zipformer-trained"), calls) {
			assert.Len(t, slices.DeleteFunc(captions, func(e pulse.Event) bool { return e.Kind != "final" }), 2)
		}
	})
}

// babble returns a few seconds of changing tones, as mu-law.
func babble(seed uint64) (call []byte) {
	random := rand.New(rand.NewPCG(seed, 14))
	for range 30 + seed {
		pitch, level := 0.1+2*random.Float64(), 127*random.Float64()
		for i := range phoneRate / 10 {
			wave := math.Sin(pitch * float64(i))
			code := byte(level * math.Sqrt(math.Abs(wave)))
			if wave < 0 {
				code |= 0x80
			}
			call = append(call, ^code)
		}
	}
	return call
}

// killAWorkerDuring has twenty callers play the calls, and requires the captions of `pulse run`, which it returns.
func killAWorkerDuring(t *testing.T, recogniser string, calls [][]byte) (want [][]pulse.Event) {
	const callers, packet, serve = 20, phoneRate / 50, "pulse serve english --durable --nats nats://127.0.0.1:4222 --checkpoint 1s --idle 1h --http 127.0.0.1:0"
	d := newDesk(t, recogniser)
	for _, call := range calls {
		want = append(want, d.captionsOf(call))
	}
	victim, victimSays := d.start(serve)
	d.start(serve)
	awaitMetric(t, victimSays, "pulse_partitions", func(n int) bool { return n == 4 })

	conn := servicetest.Connect(t, d.url)
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{Durable: true})
	var producers [callers]*natsio.Producer
	for i := range producers {
		var err error
		producers[i], err = natsio.NewProducer(conn, natsio.ProducerConfig{
			Stream: fmt.Sprint(i), Durable: true, Format: signal.Format{Encoding: signal.MuLaw, Rate: phoneRate, Channels: 1},
		})
		require.NoError(t, err)
	}
	play := func(from, until int) {
		for at := from; at < until; at += packet {
			for i, producer := range producers {
				if call := calls[i%len(calls)]; at < len(call) {
					require.NoError(t, producer.Send(t.Context(), call[at:min(at+packet, len(call))]))
				}
			}
		}
	}
	got, ended := map[string][]pulse.Event{}, 0
	listen := func() {
		reading := servicetest.Next(t, reader)
		require.False(t, reading.Missed)
		if reading.Status != nil {
			require.Equal(t, stream.Status{Event: stream.End, Reason: stream.EndRequest}, *reading.Status, reading.Stream)
			ended++
		} else if reading.Output == "captions" {
			got[reading.Stream] = append(got[reading.Stream], *reading.Event)
		}
	}

	const speaking, killed = 2 * phoneRate, 5 * phoneRate / 2
	play(0, speaking)
	for len(got) < callers {
		listen()
	}
	awaitMetric(t, victimSays, "pulse_streams", func(n int) bool { return n > 0 })
	play(speaking, killed)
	require.NoError(t, victim.Process.Kill())
	play(killed, len(slices.MaxFunc(calls, func(a, b []byte) int { return len(a) - len(b) })))
	for _, producer := range producers {
		require.NoError(t, producer.End(t.Context()))
	}
	for ended < callers {
		listen()
	}
	for i := range callers {
		require.Equal(t, want[i%len(calls)], got[fmt.Sprint(i)], "caller %d", i)
	}
	return want
}

func (d desk) captionsOf(call []byte) (captions []pulse.Event) {
	run := d.command("pulse run english - --format mulaw;rate=8000 --port captions --to jsonl")
	run.Stdin = bytes.NewReader(call)
	for line := range strings.Lines(testkit.Output(d, run)) {
		var event pulse.Event
		require.NoError(d, json.Unmarshal([]byte(line), &event))
		captions = append(captions, event)
	}
	require.Equal(d, "final", captions[len(captions)-1].Kind)
	return captions
}

func awaitMetric(t *testing.T, worker *transcript, name string, holds func(int) bool) {
	t.Helper()
	page, line := worker.await(t, `(http://\S+/metrics)`), regexp.MustCompile(`(?m)^`+name+`\{.*\} (\d+)$`)
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		_, metrics := fetch(t, page)
		if value, err := strconv.Atoi(line.FindStringSubmatch(metrics)[1]); err == nil && holds(value) {
			return
		}
		require.Less(t, time.Since(start), servicetest.Patience, "%s: %s", name, worker)
	}
}
