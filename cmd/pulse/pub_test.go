package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// shortWAV writes 16-bit mono samples at 1 kHz, under a name that is no valid id.
func shortWAV(t *testing.T, samples ...float32) string {
	data, _ := signal.AppendS16LE(nil, samples)
	const layout = "WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\xe8\x03\x00\x00\xd0\x07\x00\x00\x02\x00\x10\x00data"
	sized := func(body string) string {
		return string(binary.LittleEndian.AppendUint32(nil, uint32(len(body)))) + body
	}
	return scratchFile(t, "my call.wav", "RIFF"+sized(layout+sized(string(data))))
}

func TestPubAndSub(t *testing.T) {
	_, url := launchServe(t, halving(t, "half"))
	file := shortWAV(t, 0.75, 0.75, 0.25)
	text, events := launchSub(t, url, "--until-end"), launchSub(t, url, "--port=loud", "--json")
	rows := launchSub(t, url, "--until-end", "--json", "--port=mean")
	raw := launchSub(t, url, "--until-end", "--id=my_call", "--port=mean", "--raw")
	sent := launchPub(t, nil, url, file).wait()
	assert.Empty(t, sent.succeeds()+sent.stderr)

	assert.Equal(t, `my_call mean 0 0.375
my_call mean 1 0.75
my_call mean 2 0.5
my_call loud trigger "mean" at 0.001 s, score 0.750
my_call status end: request
`, text.wait().succeeds())
	const ended = `{"stream":"my_call","output":"status","status":{"event":"end","reason":"request"}}` + "\n"
	assert.Equal(t, `{"stream":"my_call","output":"mean","step":0,"shape":[1],"values":[0.375,0.75,0.5]}`+"\n"+ended, rows.wait().succeeds())
	assert.Equal(t, string(servicetest.F32(0.375, 0.75, 0.5)), raw.wait().succeeds())
	events.stdout.await(t, "request")
	assert.Equal(t, `{"stream":"my_call","output":"loud","event":{"event":"trigger","label":"mean","step":1,"time":0.001,"score":0.75}}`+"\n"+ended, events.stop().succeeds())
}

func TestPubPacesAFileInRealTime(t *testing.T) {
	_, url := launchServe(t, halving(t, "half"))
	conn := servicetest.Connect(t, url)
	inputs, err := conn.SubscribeSync("signal.>")
	require.NoError(t, err)
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))
	start := time.Now()
	pub := launchPub(t, nil, url, shortWAV(t, make([]float32, 300)...), "--realtime", "--chunk=100ms", "--s16")
	for i, offset := range []string{"0", "200", "400"} {
		msg, err := inputs.NextMsg(servicetest.Patience)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, time.Since(start), time.Duration(i+1)*99*time.Millisecond, "a chunk came before it could have been recorded")
		assert.Equal(t, []string{offset, "s16le;rate=1000;channels=1"}, []string{msg.Header.Get("Pulse-Offset"), msg.Header.Get("Pulse-Format")})
	}
	pub.wait().succeeds()
}

func TestPubReadsItsInputAsRunDoes(t *testing.T) {
	_, url := launchServe(t, halving(t, "half"))
	for name, c := range map[string]struct{ content, flags string }{
		"stereo.raw": {string(servicetest.F32(9, 0.5, 9, 0.25)), "--format=f32le;channels=2 --columns=2"},
		"table.txt":  {"a|b\n9|0,5\n9|0,25\n", "--from=csv --separator=| --decimal=, --columns=b --input-rate=1000 --realtime"},
	} {
		sub := launchSub(t, url, "--until-end", "--id=a", "--port=mean", "--raw")
		launchPub(t, nil, url, append(strings.Fields(c.flags), "--id=a", scratchFile(t, name, c.content))...).wait().succeeds()
		assert.Equal(t, string(servicetest.F32(0.25, 0.375)), sub.wait().succeeds(), name)
	}
}

func TestPubSaysThatASignalIsEmpty(t *testing.T) {
	_, url := launchServe(t, halving(t, "half"))
	sent := launchPub(t, nil, url, shortWAV(t), "--wait=1h").wait()
	assert.Contains(t, sent.succeeds()+sent.stderr, "the signal is empty")
}

func TestPubPassesOnAPipeAtOnceAndEndsItOnInterrupt(t *testing.T) {
	_, url := launchServe(t, halving(t, "half"))
	sub := launchSub(t, url, "--until-end")
	pipe, microphone := io.Pipe()
	defer microphone.Close()
	pub := launchPub(t, pipe, url, "-", "--format=u8;rate=1000")
	_, err := microphone.Write(bytes.Repeat([]byte{192}, 20))
	require.NoError(t, err)
	sub.stdout.await(t, "stdin mean 19 0.5\n")
	assert.Equal(t, cli.ExitInterrupted, pub.stop().status)
	assert.True(t, strings.HasSuffix(sub.wait().succeeds(), "stdin status end: request\n"))
}

func TestPubAndSubFailOnALoss(t *testing.T) {
	_, url := launchServe(t, halving(t, "half"), "--max-message=8")
	conn := servicetest.Connect(t, url)
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{})
	// Pub ends this earlier stream, and must not take that end for its own.
	publishFloats(t, conn, "signal.a", []float32{0})
	servicetest.Next(t, reader)
	launchPub(t, nil, url, shortWAV(t, 0, 0, 0), "--id=a").wait().fails(fault.MessageTooLong, "12 bytes")

	sub := launchSub(t, url, "--until-end", "--id=b", "--json")
	publishFloats(t, conn, "signal.b", []float32{0}, "Pulse-Offset", "0")
	publishFloats(t, conn, "signal.b", []float32{0}, "Pulse-Offset", "8", "Pulse-End", "1")
	sub.wait().fails(fault.ResultsLost, "4 bytes are missing")
	assert.Contains(t, sub.wait().stdout, `"step":0,"clock":0.002,`)
}

func TestPubTellsItsStreamFromAnEarlierOneWithALoss(t *testing.T) {
	t.Parallel()
	eventsOnly := scratchFile(t, "loud.yaml", strings.Replace(textOf(t, halving(t, "half")), "[mean, loud]", "[loud]", 1))
	_, url := launchServe(t, eventsOnly)
	conn := servicetest.Connect(t, url)
	require.NoError(t, conn.Publish("signal.a", []byte{0, 0, 0})) // It stops within a frame, which its end announces.
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))
	launchPub(t, nil, url, shortWAV(t, 1, 1), "--id=a").wait().succeeds()
}

func TestPubFailsIfTheServiceStopsMidway(t *testing.T) {
	url := servicetest.Server(t, embedded.Options{}).URL()
	service, _ := launchServe(t, halving(t, "half"), "--nats", url)
	sub := launchSub(t, url)
	pipe, microphone := io.Pipe()
	pub := launchPub(t, pipe, url, "-", "--format=u8;rate=1000", "--wait=1ms")
	_, err := microphone.Write(make([]byte, 20))
	require.NoError(t, err)
	sub.stdout.await(t, "stdin mean 19")
	service.stop().succeeds()
	pub.stderr.await(t, "the service shut down")
	require.NoError(t, microphone.Close())
	pub.wait().fails(fault.ResultsLost, "shut down")
}

func TestPubAndSubRefuseBadFlags(t *testing.T) {
	_, url := launchServe(t, halving(t, "half"))
	file, table := shortWAV(t, 0), scratchFile(t, "untimed.csv", "x\n1\n")
	for _, c := range []struct {
		code fault.Code
		args []string
	}{
		{fault.BadStreamID, []string{"pub", file, "--id=a.b"}}, {fault.BadOption, []string{"pub", file, "--chunk=0s"}},
		{fault.BadFormat, []string{"pub", file, "--format=mp3"}}, {fault.BadOption, []string{"pub", table, "--realtime"}},
		{fault.BadOption, []string{"sub", "--raw"}}, {fault.BadOption, []string{"sub", "--replay"}}, {fault.PrefixOverlap, []string{"sub", "--out=>"}},
	} {
		launch(t, nil, append(c.args, "--nats", url)...).wait().fails(c.code)
	}
}

func TestTheServiceJudgesAPhoneLineWithNoRate(t *testing.T) {
	t.Parallel()
	line := scratchFile(t, "line.raw", "\x00\x80\xff\x12")
	_, url := launchServe(t, halving(t, "half"))
	refused := launchPub(t, nil, url, line, "--format=mulaw").wait()
	assert.Equal(t, 1, refused.status)
	assert.Contains(t, refused.stderr, "rate=8000")

	model := scratchFile(t, "phone.yaml", strings.Replace(textOf(t, halving(t, "half")), "1000", "8000", 1))
	_, url = launchServe(t, model)
	var got []string
	for _, format := range []string{"--format=mulaw", "--format=mulaw;rate=8000"} {
		sub := launchSub(t, url, "--until-end")
		launchPub(t, nil, url, line, format).wait().succeeds()
		got = append(got, sub.wait().succeeds())
	}
	assert.Equal(t, got[1], got[0])
}
