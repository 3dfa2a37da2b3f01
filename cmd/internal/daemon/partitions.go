package daemon

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

// In core mode, each partition of a pipeline is a service with a connection of its own. They share only the model,
// so nothing on a message's way is done for all of them by one goroutine, here or in the server.

const (
	maxCorePartitions = 256
	// strayTime is how long a message that was not mapped keeps the service from being ready.
	strayTime = 10 * time.Second
)

// partitions returns how many services each pipeline has.
func (o *Options) partitions() int {
	if o.Durable {
		return 1
	}
	return max(o.Store.Partitions, 1)
}

// partitionIns returns the inputs of a pipeline's services.
func (o *Options) partitionIns(in string) []string {
	if o.partitions() == 1 {
		return []string{in}
	}
	ins := make([]string, o.partitions())
	for i := range ins {
		ins[i] = wire.PartitionIn(in, i, len(ins))
	}
	return ins
}

// servedIns returns the inputs of all services.
func (o *Options) servedIns() (ins []string) {
	for _, in := range o.In {
		ins = append(ins, o.partitionIns(in)...)
	}
	return ins
}

func (o *Options) checkPartitions() error {
	if o.partitions() > maxCorePartitions {
		return fault.New(fault.BadOption, "--partitions is %d; without --durable, use 1 to %d", o.partitions(), maxCorePartitions)
	}
	return fault.Wrap(wire.CheckSubjects(o.servedIns(), o.Out), fault.PrefixOverlap, "--partitions")
}

// partitionLimits shares out the limits that are on a whole pipeline.
func (o *Options) partitionLimits() stream.Limits {
	limits, err := o.Stream.Limits.Resolve()
	if err != nil || o.partitions() == 1 { // The service reports the error.
		return o.Stream.Limits
	}
	limits.Streams = (limits.Streams-1)/o.partitions() + 1
	leastTotal := 2 * min(limits.QueueBytes, limits.TotalQueueBytes/2) // One stream can still fill its queue.
	limits.TotalQueueBytes = max(limits.TotalQueueBytes/int64(o.partitions()), leastTotal, 1)
	return limits
}

// mappings returns what the server must do to the pipelines' input.
func (o *Options) mappings() (all []wire.Mapping) {
	for i := 0; i < len(o.In) && o.partitions() > 1; i++ {
		all = slices.Concat(all, wire.PartitionMappings(o.In[i], o.partitions(), len(o.Pipelines[i].Model.Inputs()) > 1))
	}
	return all
}

// watchStrays listens where input arrives if the server lacks a mapping or has one for another count, and returns a check of readiness.
func (o *Options) watchStrays(conn *nats.Conn) (problem func() error, err error) {
	type stray struct {
		at      time.Time
		problem error
	}
	var last atomic.Pointer[stray]
	problem = func() error {
		if s := last.Load(); s != nil && time.Since(s.at) < strayTime {
			return s.problem
		}
		return nil
	}
	report := func(lost error) {
		if problem() == nil {
			o.Log.Error("not ready", "code", string(fault.BadOption), "reason", fault.Text(lost))
		}
		last.Store(&stray{time.Now(), lost})
	}
	for _, mapping := range o.mappings() {
		lost := fault.New(fault.BadOption, "input is lost, since the NATS server does not split it for --partitions; add to its configuration: mappings: {%s}", mapping)
		_, err := conn.Subscribe(mapping.From, func(*nats.Msg) { report(lost) })
		if err == nil {
			err = o.watchCount(conn, mapping, report)
		}
		if err != nil {
			return nil, fault.Wrap(err, fault.Disconnected, "cannot subscribe to %s", mapping.From)
		}
	}
	return problem, nil
}

// watchCount listens to the partitions of any count, until it hears the right one. From then on it would get all input twice.
func (o *Options) watchCount(conn *nats.Conn, mapping wire.Mapping, report func(lost error)) error {
	root, rest, _ := strings.Cut(mapping.From, ".*")
	_, err := conn.Subscribe(root+".*.*.*"+rest, func(msg *nats.Msg) {
		word, _, _ := strings.Cut(msg.Subject[len(root)+1:], ".")
		switch count, _ := strconv.Atoi(word); {
		case count == o.partitions():
			_ = msg.Sub.Unsubscribe() // It fails only if the connection has closed.
		case count > 0 && count <= maxCorePartitions:
			report(fault.New(fault.BadOption, "input is lost, since the NATS server splits it into %d partitions, and --partitions is %d; change that, or have in its configuration: mappings: {%s}",
				count, o.partitions(), mapping))
		}
	})
	return err
}

func (o *Options) describePartitions() string {
	if o.partitions() == 1 {
		return ""
	}
	return fmt.Sprintf("; %d partitions", o.partitions())
}
