package daemon

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/cmd/internal/live"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

// A partitioned is all the services of one pipeline, which the live page shows as one.
type partitioned []*served

// tap gives the services one meter and one journal. It must come before they are prepared.
func (p partitioned) tap() {
	meter, journal := new(live.Meter), new(live.Journal)
	for _, s := range p {
		s.Meter, s.Journal = meter, journal
		s.config.Hooks.Latency = meter.Tap(s.config.Hooks.Latency)
		s.config.Hooks = stream.WithResultHook(s.config.Hooks, journal.Note)
	}
}

// shown returns the pipelines for the live page. Strays is a problem of them all.
func (o *Options) shown(all []*served, strays func() error) (pipelines []live.Pipeline) {
	for services := range slices.Chunk(all, o.partitions()) {
		p, whole := partitioned(services), services[0].Pipeline
		whole.In, whole.Service, whole.StandingBy = o.In[len(pipelines)], p, p.standingBy
		whole.Problem = func() error { return cmp.Or(p.problem(), strays()) }
		pipelines = append(pipelines, whole)
	}
	return pipelines
}

func (p partitioned) Load() (total stream.Load) {
	for _, s := range p {
		load := s.Service.Load()
		total.Streams += load.Streams
		total.QueuedBytes += load.QueuedBytes
		total.Lag = max(total.Lag, load.Lag)
	}
	return total
}

func (p partitioned) IDs() (ids []string) {
	for _, s := range p {
		ids = append(ids, s.Service.IDs()...)
	}
	return ids
}

func (p partitioned) Settings(id string) pulse.Settings {
	return p[wire.PartitionOf(id, len(p))].Service.Settings(id)
}

func (p partitioned) standingBy() bool {
	return !slices.ContainsFunc(p, func(s *served) bool { return !s.StandingBy() })
}

func (p partitioned) problem() error {
	for _, s := range p {
		if err := s.check(); err != nil {
			return err
		}
	}
	return nil
}
