package natscore

import (
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/nats-io/nats.go"
)

// A trail lists the messages that a service received during a handover, in order, with the marks that
// the owner sent among them.
type trail []step

type step struct {
	Subject subjectHash `json:"s,omitzero"`
	Content uint32      `json:"c,omitzero"`
	Mark    int         `json:"m,omitzero"`
}

type subjectHash uint64

func hashSubject(msg *nats.Msg) subjectHash {
	hash := fnv.New64a()
	hash.Write([]byte(msg.Subject))
	return subjectHash(hash.Sum64())
}

func (t *trail) add(msg *nats.Msg) {
	hash := fnv.New32a()
	fmt.Fprint(hash, msg.Reply, msg.Header) // A map is printed in the order of its keys.
	hash.Write(msg.Data)
	*t = append(*t, step{Subject: hashSubject(msg), Content: hash.Sum32()})
}

func (t *trail) addMark(number int) {
	if number >= 1 && number <= marks {
		*t = append(*t, step{Mark: number})
	}
}

// A track is one subject's part of a trail.
type track struct {
	contents []uint32
	// before counts the messages ahead of each mark.
	before [marks + 1]int
}

func (t trail) tracks() (tracks map[subjectHash]*track, marked [marks + 1]bool) {
	tracks = map[subjectHash]*track{}
	for _, s := range t {
		if s.Mark >= 1 && s.Mark <= marks {
			marked[s.Mark] = true
			for _, one := range tracks {
				one.before[s.Mark] = len(one.contents)
			}
			continue
		}
		if tracks[s.Subject] == nil {
			tracks[s.Subject] = &track{}
		}
		tracks[s.Subject].contents = append(tracks[s.Subject].contents, s.Content)
	}
	return tracks, marked
}

// repeats returns, for each subject, how many of the messages that the heir kept the owner has run.
//
// NATS orders the messages of one producer, but two subscribers may see those of different producers
// in different orders. So each subject is lined up by itself, and a mark only tells about where. Contents
// alone would not do either, since silence that carries no offsets is the same in every message.
func repeats(ran, kept trail) map[subjectHash]int {
	owners, ownerMarked := ran.tracks()
	heirs, heirMarked := kept.tracks()
	counts := map[subjectHash]int{}
	for subject, heir := range heirs {
		owner := owners[subject]
		if owner == nil {
			continue
		}
		var leads []int // how many more messages the owner had at each mark
		for number := range ownerMarked {
			if ownerMarked[number] && heirMarked[number] {
				leads = append(leads, owner.before[number]-heir.before[number])
			}
		}
		likely := 0
		if slices.Sort(leads); len(leads) > 0 {
			likely = leads[len(leads)/2]
		}
		counts[subject] = len(owner.contents) - lineUp(owner.contents, heir.contents, likely)
	}
	return counts
}

// lineUp returns the place in earlier, nearest to likely, from which it runs as later starts. The end of
// earlier is always such a place.
func lineUp(earlier, later []uint32, likely int) int {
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
