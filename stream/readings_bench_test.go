package stream_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

// BenchmarkListOfReadings takes a list of 100 objects from its text to its results, with no transport.
func BenchmarkListOfReadings(b *testing.B) {
	q, err := stream.NewSequencer(servicetest.Sum(1), gaugeConfig(), func(uint64, stream.Result) {})
	require.NoError(b, err)
	lists := make([][]byte, 500)
	for i := range lists {
		separator := '['
		for k := range 100 {
			lists[i], separator = fmt.Appendf(lists[i], "%c%s", separator, readingText(100*i+k, float32(300+k)/1000)), ','
		}
		lists[i] = append(lists[i], ']')
	}
	for i := 0; b.Loop(); i++ {
		q.Apply(uint64(i), newYear, stream.Message{Stream: "a", Data: lists[i%len(lists)], Start: i%len(lists) == 0})
	}
}
