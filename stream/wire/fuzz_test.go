package wire_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

// messagesOf reads a line for each message: the subject's tail, headers and the payload, between bars.
func messagesOf(script string) (messages []*nats.Msg) {
	for line := range strings.SplitSeq(script, "\n") {
		parts := strings.Split(line, "|")
		msg := nats.NewMsg("signal." + parts[0])
		for i, part := range parts[1:] {
			if key, value, _ := strings.Cut(part, ":"); i < len(parts)-2 {
				msg.Header.Add("Pulse-"+key, value)
			} else if part != "" {
				msg.Data = []byte(part)
			}
		}
		messages = append(messages, msg)
	}
	return messages[:min(len(messages), 64)]
}

// FuzzHeaders sends any subjects, headers and payloads through the parser and the loop. They may not
// stop the service, harm another stream, leave their subjects, or fail without a code.
func FuzzHeaders(f *testing.F) {
	for _, script := range []string{
		"a.left|Format:mulaw;rate=50;channels=2|Offset:0|abcdefgh\na.right|Offset:7|Start:0|abcdefgh\na.left|Offset:12|End:1|abcd\na.right|End:1|",
		"a.left|Format:u8|abc\na.left|Format:s24le;rate=300|abcdef\na.right|Offset:9007199254740992|abc\na.left|Start:1|Offset:0|ab",
		"a.left|Format:f32le|\xff\xff\xff\xff\na.left|Offset:0|abcd\na.left|Offset:0|Offset:1|\na.left|Offset:9007199254740000|abcdefgh",
		"*|x\n>.left|x\n|x\na b.left|x\na.status|x\na.left|End:yes|Format:;;|x",
		strings.Repeat("a.left|Offset:0|\n", 8) + "a.left|Offset:90|\na.right|Start:1|" + strings.Repeat("x", 300),
	} {
		f.Add(script)
	}
	model := servicetest.Difference("out")
	f.Fuzz(func(t *testing.T, script string) {
		const bystander = "bystander"
		s := servicetest.Serve(t, model, stream.Config{
			Inputs:  []stream.Input{{Rate: 100, Audio: true, FillGaps: 8}, {Rate: 100, Audio: true}},
			Limits:  stream.Limits{QueueBytes: 600, MessageBytes: 256, Rate: 400, Channels: 4, Lag: -1, Idle: time.Hour},
			Workers: 1, Pulse: 64,
		})
		s.Watch = func(result stream.Result) error {
			out := nats.NewMsg("")
			wire.EncodeResult(out, "result", &result)
			if wire.Publishable(&result) {
				assert.Regexp(t, subject, out.Subject)
			}
			var status stream.Status
			if result.Output == stream.StatusOutput && assert.NoError(t, json.Unmarshal(result.Data, &status)) {
				assert.NotEmpty(t, status.Reason)
				assert.NotEqual(t, fault.Internal, status.Code)
				assert.Equal(t, status.Event == stream.Refused || status.Event == stream.Failed, status.Code != "")
			}
			return s.Record(result)
		}

		s.Deliver(stream.Message{Stream: bystander, Input: "left", Format: "f32le", Data: servicetest.F32(5, 7), End: true})
		for _, msg := range messagesOf(script) {
			m := wire.DecodeInput("signal", msg)
			if m.Err != nil {
				require.ErrorIs(t, m.Err, fault.BadHeader)
			} else {
				require.Equal(t, m, wire.DecodeInput("signal", wire.EncodeInput("signal", m)))
			}
			if m.Stream != bystander {
				s.Deliver(m)
			}
		}
		s.Deliver(stream.Message{Stream: bystander, Input: "right", Format: "f32le", Data: servicetest.F32(1, 2), End: true})
		s.Stop()
		require.Equal(t, "[4 5] end request", s.Story(bystander).String())
		require.Equal(t, stream.Load{}, s.Load())
	})
}

var subject = regexp.MustCompile(`^result\.[^.*>\s]+\.(out|status)$`)

func TestAMessageCostsNoMoreThanItsSubjectAndStep(t *testing.T) {
	in := wire.EncodeInput("signal", stream.Message{Stream: "a", Format: "s16le", Offset: 123456, HasOffset: true})
	require.Zero(t, testing.AllocsPerRun(100, func() { wire.DecodeInput("signal", in) }))
	out, result := nats.NewMsg(""), stream.Result{Stream: "a", Output: "out", Step: 123456, Rows: 1, Shape: "1"}
	require.LessOrEqual(t, testing.AllocsPerRun(100, func() { wire.EncodeResult(out, "result", &result) }), 2.0)
}

func TestARowLargerThanAMessageIsRefused(t *testing.T) {
	require.NoError(t, wire.CheckRows(servicetest.Sum(10), 40))
	require.ErrorIs(t, wire.CheckRows(servicetest.Sum(10), 39), fault.BadOption)
}
