package stream_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

func (s *site) query(id string) (progress stream.Progress) {
	answer, err := s.conn.RequestMsg(wire.EncodeInput("signal", stream.Message{Stream: id, Query: true}), servicetest.Patience)
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal(answer.Data, &progress))
	return progress
}

func TestAProducerThatKeepsToItsRoomLosesNothing(t *testing.T) {
	const queueBytes, rows = 8 << 10, 100_000
	s := newSite(t, false)
	s.serve(servicetest.Sum(1), stream.Config{Limits: stream.Limits{QueueBytes: queueBytes}})
	assert.Equal(t, stream.Progress{Room: queueBytes, Out: "result"}, s.query("a"))
	assert.False(t, s.query("a").Open, "a query opens nothing")

	for sent := int64(0); sent < rows; {
		if room := min(s.query("a").Room/4, rows-sent); room > 100 || sent+room == rows {
			s.send("a", stream.Message{Offset: 4 * sent, HasOffset: true, Data: ones(int(room))})
			sent += room
		}
	}
	assert.True(t, s.query("a").Open)
	s.send("a", stream.Message{End: true})
	for s.query("a").Open {
	}
	s.readUntil(s.drained)
	require.Len(t, s.of("a").statuses, 1, "the last status comes before the answer that the stream is closed")
	assert.Equal(t, stream.EndRequest, s.of("a").statuses[0].Reason)
	assert.Contains(t, s.of("a").String(), " 100000] end request")
}

func TestAQueryCannotSteerAPublish(t *testing.T) {
	s := newSite(t, false)
	s.serve(servicetest.Sum(1), stream.Config{})
	answers, err := s.conn.SubscribeSync("*.*")
	require.NoError(t, err)
	for _, reply := range []string{"orders.new", "result.b", "result.a"} {
		query := wire.EncodeInput("signal", stream.Message{Stream: "a", Input: "in", Query: true})
		query.Reply = reply
		require.NoError(t, s.conn.PublishMsg(query))
	}
	first, err := answers.NextMsg(servicetest.Patience)
	require.NoError(t, err)
	assert.Equal(t, "result.a", first.Subject)

	s.play(map[string]play{"b": gives("error input.header", stream.Message{Query: true, Data: f32(1)})})
}
