package wire_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestRawInputDecodesAsTheClientsMessageDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var block strings.Builder
		block.WriteString(oneOf(random, "NATS/1.0\r\n", "NATS/1.0\r\n", "NATS/1.0\r\n", "NATS/1.0 503\r\n", "NATS/1.0\n", "HTTP\r\n"))
		for range random.IntN(4) {
			block.WriteString(oneOf(random, "Pulse-Offset", "Pulse-Offset", "Pulse-Format", "Pulse-Start", "Pulse-End", "Pulse-Query", "Pulse-Time",
				"Pulse-Accept", "Pulse-Set", "pulse-offset", "Pulse-Step", "Pulse-Typo", "Pulse-End ", "traceparent", "priority", ""))
			block.WriteString(oneOf(random, ": ", ": ", ": ", ":", ":\t ", ""))
			block.WriteString(oneOf(random, "1", "1", "0", "4096", " 7 ", "-1", "", "s16le;rate=8000", "12:30", "9223372036854775808", "1\r"))
			block.WriteString(oneOf(random, "\r\n", "\r\n", "\r\n", "\r\n", "\n", ""))
		}
		block.WriteString(oneOf(random, "\r\n", "\r\n", "\r\n", "\r\n", "\n", "", "\r\nPulse-End: 1\r\n\r\n"))
		header := []byte(block.String())
		msg := &nats.Msg{Subject: oneOf(random, "signal.a", "signal.a.left"), Data: oneOf(random, []byte{}, []byte{1, 2})}
		msg.Header, _ = nats.DecodeHeadersMsg(header)

		got := wire.DecodeRawInput("signal", []byte(msg.Subject), header, msg.Data)
		clear(header)
		require.Equal(t, wire.DecodeInput("signal", msg), got, "%q", block.String())
	}
}

func TestRawResultsHaveTheHeadersOfTheClientsMessage(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var raw wire.RawResult
	for range 1000 {
		result := stream.Result{
			Stream: "a.b", Output: oneOf(random, "y", stream.StatusOutput), Step: random.Int64(), Clock: oneOf(random, 0, 1e-7, 2.5),
			At: oneOf(random, time.Time{}, time.Unix(1e9, 5).UTC()), Total: random.Int64(), HasTotal: oneOf(random, true, false), Data: make([]byte, 8),
		}
		if result.Output == "y" && random.IntN(3) > 0 {
			result.Rows, result.Shape, result.Format = 1, "1,2", oneOf(random, "", "json", "f32le;rate=8000;channels=2")
		}
		want := nats.NewMsg("")
		wire.EncodeResult(want, "result", &result)
		raw.Encode("result", &result)
		got := &nats.Msg{Subject: string(raw.Subject), Header: nats.Header{}, Data: raw.Data}
		if len(raw.Header) > 0 {
			got.Header, _ = nats.DecodeHeadersMsg(raw.Header)
		}
		require.Equal(t, want, got)
	}
}

func TestRawMessagesAllocateOnlyTheirSubject(t *testing.T) {
	subject, header := []byte("signal.a"), []byte("NATS/1.0\r\nPulse-Offset: 1024000\r\n\r\n")
	result := stream.Result{Stream: "a", Output: "y", Step: 1000, Rows: 1, Shape: "1"}
	var raw wire.RawResult
	require.LessOrEqual(t, testing.AllocsPerRun(20, func() {
		result.Stream = wire.DecodeRawInput("signal", subject, header, nil).Stream
		raw.Encode("result", &result)
	}), 1.0)
}
