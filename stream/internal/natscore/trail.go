package natscore

import (
	"fmt"
	"hash/fnv"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go"
)

// A trail lists what a service received during a handover: each subject's messages, and the marks that
// the owner sent among them. Its times count from its own start, and rise with every entry.
type trail struct {
	Tracks map[subjectHash]*track
	// Marks has the time of each mark, or 0 if it did not come.
	Marks [marks]time.Duration

	start time.Time
	last  time.Duration
}

type subjectHash uint64

type track struct {
	Contents []uint32
	Times    []time.Duration
}

func newTrail() *trail { return &trail{Tracks: map[subjectHash]*track{}, start: time.Now()} }

func hashSubject(msg *nats.Msg) subjectHash {
	hash := fnv.New64a()
	hash.Write([]byte(msg.Subject))
	return subjectHash(hash.Sum64())
}

func (t *trail) now() time.Duration {
	t.last = max(time.Since(t.start), t.last+1)
	return t.last
}

func (t *trail) add(msg *nats.Msg) {
	hash, subject := fnv.New32a(), hashSubject(msg)
	fmt.Fprint(hash, msg.Reply, msg.Header) // A map is printed in the order of its keys.
	hash.Write(msg.Data)
	if t.Tracks[subject] == nil {
		t.Tracks[subject] = &track{}
	}
	one := t.Tracks[subject]
	one.Contents, one.Times = append(one.Contents, hash.Sum32()), append(one.Times, t.now())
}

func (t *trail) addMark(number int) {
	if number >= 1 && number <= marks {
		t.Marks[number-1] = t.now()
	}
}

// countBefore returns how many messages came before a moment, and how far from it the nearest one is.
func (t *track) countBefore(moment time.Duration) (before int, clearance time.Duration) {
	before, clearance = sort.Search(len(t.Times), func(i int) bool { return t.Times[i] > moment }), time.Second
	for _, near := range t.Times[max(before-1, 0):min(before+1, len(t.Times))] {
		clearance = min(clearance, (near - moment).Abs())
	}
	return before, clearance
}

// repeats returns, for each subject, how many of the messages that the heir kept the owner has run.
//
// NATS orders the messages of one producer, but two subscribers may see those of different producers in
// different orders. So each subject is lined up by itself, and a mark only tells about where. Contents
// alone would not do either, since silence that carries no offsets is the same in every message.
func repeats(ran, kept *trail) map[subjectHash]int {
	counts := map[subjectHash]int{}
	for subject, heir := range kept.Tracks {
		owner := ran.Tracks[subject]
		if owner == nil {
			continue
		}
		// Each mark votes for how many more messages the owner had. Only a message near it can have
		// overtaken it, so its weight grows fast with the quiet around it.
		votes, likely := map[int]float64{}, 0
		for i := range marks {
			if ran.Marks[i] == 0 || kept.Marks[i] == 0 {
				continue
			}
			ownerHad, ownerQuiet := owner.countBefore(ran.Marks[i])
			heirHad, heirQuiet := heir.countBefore(kept.Marks[i])
			lead, quiet := ownerHad-heirHad, float64(min(ownerQuiet, heirQuiet)+time.Millisecond)
			votes[lead] += quiet * quiet * quiet
			if votes[lead] > votes[likely] {
				likely = lead
			}
		}
		counts[subject] = len(owner.Contents) - alignment(owner.Contents, heir.Contents, likely)
	}
	return counts
}

// alignment returns the place in earlier, nearest to likely, from which it runs as later starts. The end of
// earlier is always such a place.
func alignment(earlier, later []uint32, likely int) int {
	for distance := 0; ; distance++ {
		for _, place := range []int{likely - distance, likely + distance} {
			if place < 0 || place > len(earlier) {
				continue
			}
			if shared := min(len(earlier)-place, len(later)); slices.Equal(earlier[place:place+shared], later[:shared]) {
				return place
			}
		}
	}
}
