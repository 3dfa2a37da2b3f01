package natsdurable

import (
	"context"
	"math"

	"github.com/nats-io/nats.go/jetstream"
)

// trimBytes is how far below half full a log is trimmed. The server takes no input while it deletes, so
// it gets a little to delete at a time.
const trimBytes = 16 << 20

// surplus returns the sequence before which a log should lose the input that has run, or zero while it has room.
func surplus(info *jetstream.StreamInfo, accountFull bool) uint64 {
	state, half := info.State, uint64(info.Config.MaxBytes/2)
	switch {
	case accountFull:
		return math.MaxUint64
	case info.Config.MaxBytes <= 0 || state.Bytes <= half:
		return 0
	case half <= trimBytes:
		return math.MaxUint64
	}
	share := float64(state.Bytes-half+trimBytes) / float64(state.Bytes)
	return state.FirstSeq + uint64(math.Ceil(share*float64(state.LastSeq-state.FirstSeq)))
}

// trim removes the shared log's input before a sequence, as far as it comes before every partition's checkpoint.
// It reports whether the checkpoints held it back. The entry of a checkpoint stays, to show that none after it has expired.
//
// A partition can hold all back, because it is stuck, or because a full log has no room for the tick
// that would move it. So in urgent need each is trimmed by itself too, which costs the server more.
func (s *store) trim(ctx context.Context, first, before uint64, urgent bool) (heldBack bool, err error) {
	done, least := make([]uint64, s.settings.Partitions), before
	for partition := range done {
		current, _, err := s.manifest(ctx, partition)
		if err != nil {
			return true, err
		}
		done[partition], least = current.inShared(), min(least, current.inShared())
	}
	if least > first {
		return least < before, s.input.Purge(ctx, jetstream.WithPurgeSequence(least))
	}
	for partition, sequence := range done {
		if !urgent || sequence <= first {
			continue
		}
		err := s.input.Purge(ctx, jetstream.WithPurgeSubject(s.subject("in", partition, ">")), jetstream.WithPurgeSequence(sequence))
		if err != nil {
			return true, err
		}
	}
	return true, nil
}
