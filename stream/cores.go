package stream

import "sync/atomic"

// runningBatches counts those of all the process's services and sequencers, since they share its cores.
var runningBatches atomic.Int32

// runBatch lets the streams of a large model spread over the cores that no other batch has or waits for.
func (r *runner) runBatch(turns []*turn) {
	others := int(runningBatches.Add(1)) - 1
	defer runningBatches.Add(-1)
	cores := r.Workers - others
	if r.crowded {
		cores = 1
	}
	for _, t := range turns {
		t.session.engine.SetCores(cores)
	}
	r.batch.Run()
}
