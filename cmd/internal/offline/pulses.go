package offline

import (
	"context"
	"runtime"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
)

// This file decides how a stream's rows are cut into pulses, and on how many cores those run.

func (s *session) newFeeder(device string, out *writer) (*feed.Feeder, error) {
	model := s.Pipeline.Model
	feeder := feed.New(model, s.size, out.receive)
	feeder.Interleave(out.interleaved(s.out))
	if s.member != nil {
		feeder.Share(func() *pulse.Batch { return s.member.team.batchOf(model) }, s.member.await)
	} else {
		feeder.SetCores(runtime.GOMAXPROCS(0))
	}
	return feeder, s.tune(feeder, device)
}

// feed writes rows in the quickest pulses. The devices of one file keep to the model's hop, so that their results
// stay in the order of their readings.
func (s *session) feed(ctx context.Context, feeder *feed.Feeder, rows []*pulse.Tensor) error {
	streams := 1
	if s.member != nil {
		streams = len(s.member.team.members)
		feeder.SetCores(s.member.team.cores())
	}
	if s.size == 0 && (s.log == nil || s.log.log.Device == "") {
		feeder.ShareRound(streams)
	}
	return feeder.Write(ctx, rows)
}

// drainEarly runs the rows that have arrived, unless the user has chosen the pulse. A fault stays with the stream.
func (s *session) drainEarly(feeder *feed.Feeder) {
	if s.size == 0 {
		_ = feeder.Drain()
	}
}
