package natsdurable

import (
	"cmp"
	"context"
	"math"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
)

const (
	// atomicLevel is the level of JetStream's API that brought atomic batches.
	atomicLevel = 2

	defaultBytes = 4 << 30
	minBytes     = 256 << 10
	// minOutputBytes holds a few fences.
	minOutputBytes = 64 << 10
	// bytesKey is where the state stream's metadata gives the bound of the whole store.
	bytesKey = "pulse_max_bytes"
)

var errOldServer = fault.New(fault.NoJetStream, "durable mode needs nats-server 2.12 or later, for its atomic batches; upgrade the servers that hold JetStream")

// A budget is a store's bound in bytes. Two fifths are for input, two for results, and one for checkpoints.
type budget int64

func (b budget) input() int64 { return int64(b) / 5 * 2 }
func (b budget) state() int64 { return int64(b) / 5 }

// perPartition is the room of one partition's results, and that of its log.
func (b budget) perPartition(partitions int) int64 {
	return max(b.input()/int64(partitions), minOutputBytes)
}

// allowance returns the account's limits and use, for streams with so many replicas.
func allowance(ctx context.Context, js jetstream.JetStream, replicas int) (jetstream.Tier, error) {
	account, err := js.AccountInfo(ctx)
	switch {
	case err != nil:
		return jetstream.Tier{}, err
	case account.API.Level < atomicLevel:
		return jetstream.Tier{}, errOldServer
	case len(account.Tiers) == 0:
		return account.Tier, nil
	}
	tier, allowed := account.Tiers["R"+strconv.Itoa(replicas)]
	if !allowed {
		return tier, fault.New(fault.NoJetStream, "the account allows no streams with %d replicas; give other --replicas", replicas)
	}
	return tier, nil
}

// largestStream returns the most bytes that the account lets one stream have.
func largestStream(tier jetstream.Tier) int64 {
	if tier.Limits.StoreMaxStreamBytes > 0 {
		return tier.Limits.StoreMaxStreamBytes
	}
	return math.MaxInt64
}

// fitPartitions returns how many partitions a new store gets. It already has so many of the account's streams.
func fitPartitions(tier jetstream.Tier, streams, asked, usual int) (int, error) {
	const shared = 2 // the input log and the state
	wanted, least := cmp.Or(asked, usual), max(asked, 1)
	if limit := tier.Limits.MaxStreams; limit > 0 {
		free := limit - (tier.Streams - streams)
		if free < least+shared {
			return 0, fault.New(fault.NoJetStream, "the store needs %d JetStream streams, one for each partition and two more, and the account has %d of its %d free; "+
				"raise its max_streams, or give fewer --partitions", least+shared, free, limit)
		}
		wanted = min(wanted, free-shared)
	}
	if limit := tier.Limits.MaxConsumers; limit > 0 {
		if limit < least {
			return 0, fault.New(fault.NoJetStream, "the store needs %d consumers, one for each partition, and the account allows %d; "+
				"raise its max_consumers, or give fewer --partitions", least, limit)
		}
		wanted = min(wanted, limit)
	}
	return wanted, nil
}

// nearlyFull reports whether a message of ordinary size may find no room.
func nearlyFull(used uint64, limit int64) bool {
	return limit > 0 && int64(used) > limit-min(limit/16, 1<<20)
}
