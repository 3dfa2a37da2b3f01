package stream_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/signal"
)

// Payloads are reused, so this sends messages that are cut up, or that wait for one that they overtook.
func TestLentDataMayBeOverwrittenAfterItsDelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams, size = 5, 96
		model := servicetest.Sum(1)
		service := servicetest.Serve(t, model, stream.Config{Format: "s16le", Pulse: 8})
		random, lent := rand.New(rand.NewPCG(1, 1)), make([]byte, size)
		sent := make([][]byte, streams)
		for i := range sent {
			sent[i] = servicetest.Noise(uint64(i), 8*size/2)
		}
		for _, place := range []int{0, 1, 3, 2, 4, 6, 7, 5} {
			service.Burst(func() {
				for i, data := range sent {
					for at, cut := 0, 0; at < size; at = cut {
						cut = min(at+[]int{24, size}[random.IntN(2)], size)
						offset := place*size + at
						service.Deliver(stream.Message{Stream: strconv.Itoa(i), Offset: int64(offset), HasOffset: true, Data: lent[:copy(lent, data[offset:][:cut-at])]})
						clear(lent)
					}
				}
			})
			synctest.Wait()
		}
		for i, data := range sent {
			story := service.Story(strconv.Itoa(i))
			require.Empty(t, story.Statuses)
			require.Equal(t, servicetest.Run(model, servicetest.Decode(signal.S16LE, data), false), story.Runs[0])
		}
	})
}

func TestMessagesThatArriveTogetherShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches []int
		config := stream.Config{Workers: 1, Hooks: stream.Hooks{Batch: func(streams, _ int) { batches = append(batches, streams) }}}
		service := servicetest.Serve(t, servicetest.Sum(1), config)
		service.Burst(func() {
			for i := range 10 {
				service.Deliver(stream.Message{Stream: strconv.Itoa(i), Data: f32(1)})
				synctest.Wait()
			}
		})
		synctest.Wait()
		require.Equal(t, []int{10}, batches)
	})
}

func TestATransportMayDeliverFromWithinAnAnswerOrARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := servicetest.Serve(t, servicetest.Sum(1), stream.Config{})
		service.Watch = func(result stream.Result) error {
			if result.Stream == "bad!" {
				service.Deliver(stream.Message{Stream: "refused", Data: f32(1)})
			}
			return service.Record(result)
		}
		service.Deliver(stream.Message{Stream: "bad!", Data: f32(1)})
		service.Deliver(stream.Message{Stream: "answered", Query: true, Answer: func(stream.Progress) {
			service.Deliver(stream.Message{Stream: "answered", Data: f32(1)})
		}})
		synctest.Wait()
		require.Equal(t, [][]float32{{1}}, service.Story("refused").Runs)
		require.Equal(t, [][]float32{{1}}, service.Story("answered").Runs)
	})
}
