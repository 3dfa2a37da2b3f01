package stream

import (
	"cmp"
	"slices"
	"time"
)

const (
	// itemBytes is the least that a message counts for, so that empty ones are bounded too.
	itemBytes = 128
	// maxLosses bounds the run of dropped messages that a full queue remembers one by one.
	maxLosses = 16
)

// A job is a queued item or, if it has an endReason, the order to end the stream. With wake, it only tells the time.
type job struct {
	item
	arrival   time.Time
	endReason string
	wake      bool
	lost      bool // the queue did not take it, and holds only its headers
	// unfinished marks a piece of a message whose rest is still queued.
	unfinished bool
	// payload, if set, holds Data and is this job's alone.
	payload *payload
}

// cost counts a message's header text too, since a header may be as large as a payload.
func (j *job) cost() int64 {
	return max(int64(len(j.Data)+len(j.Format)+len(j.Time)+len(j.Accept)+len(j.Input)+len(j.Set)), itemBytes)
}

// A queue is one stream's waiting messages.
type queue struct {
	jobs  []job
	head  int
	bytes int64
}

func (q *queue) empty() bool { return q.head == len(q.jobs) }

func (q *queue) front() *job { return &q.jobs[q.head] }

// span is the time over which the waiting messages arrived.
func (q *queue) span() time.Duration { return q.jobs[len(q.jobs)-1].arrival.Sub(q.front().arrival) }

func (q *queue) push(j job) {
	if len(q.jobs) == cap(q.jobs) && q.head > len(q.jobs)/2 {
		q.jobs, q.head = slices.Delete(q.jobs, 0, q.head), 0
	}
	q.jobs = append(q.jobs, j)
	q.bytes += j.cost()
}

// putBack returns jobs that were taken and have not run.
func (q *queue) putBack(jobs []job) {
	q.jobs = slices.Insert(q.jobs, q.head, jobs...)
	for i := range jobs {
		q.bytes += jobs[i].cost()
	}
}

// pushLoss queues a message without its data, so that the loss is announced in order, and so that
// the stream's end and its frame boundaries survive. Neighbouring losses merge.
func (q *queue) pushLoss(j job, reason error) {
	j.drop(reason)
	j.payload.release()
	j.payload = nil
	j.lost, j.dropReason = true, cmp.Or(j.dropReason, reason) // An empty message needs one once it absorbs others.
	losses, mergeable := 0, !j.Start
	for i := len(q.jobs) - 1; i >= q.head && q.jobs[i].lost; i-- {
		earlier := &q.jobs[i]
		mergeable = mergeable && !earlier.onlySets() && (j.Set == "" || j.Set == earlier.Set) // Settings outlast their samples.
		if mergeable && earlier.Input == j.Input && !earlier.End {
			earlier.absorb(&j)
			return
		}
		losses++
		mergeable = mergeable && earlier.Input != j.Input && !earlier.Start
	}
	if losses >= maxLosses {
		// Whole streams are being lost, so the newest takes the place of the one before it.
		last := len(q.jobs) - 1
		q.bytes -= q.jobs[last].cost()
		q.jobs, j.Start = q.jobs[:last], true
	}
	q.push(j)
}

func (j *job) absorb(later *job) {
	if j.HasOffset && later.HasOffset {
		j.dropped = max(j.dropped, later.Offset+later.dropped-j.Offset)
	} else {
		j.dropped += later.dropped
	}
	j.End = later.End
}

// shed turns all waiting messages into losses.
func (q *queue) shed(reason error) {
	waiting := q.jobs[q.head:]
	*q = queue{}
	for _, j := range waiting {
		if j.endReason != "" || j.wake || j.onlySets() {
			q.push(j)
		} else {
			q.pushLoss(j, reason)
		}
	}
}

// take appends about share bytes of jobs to dst, cutting a message if it must, and returns their cost.
func (q *queue) take(dst []job, share int64) (_ []job, taken int64) {
	for !q.empty() && taken < share {
		j := q.front()
		dst = append(dst, *j)
		q.bytes -= j.cost()
		if room := share - taken; int64(len(j.Data)) > room+room/2 && j.divisible() {
			piece := &dst[len(dst)-1]
			piece.payload, j.payload = nil, nil // A session may keep the whole of a message that was cut.
			piece.Data, piece.End, piece.unfinished = j.Data[:room], false, true
			j.Data, j.Offset, j.Start, j.continued = j.Data[room:], j.Offset+room, false, true
			q.bytes += j.cost()
			return dst, share
		}
		taken += j.cost()
		*j = job{}
		q.head++
	}
	if q.empty() {
		q.jobs, q.head = q.jobs[:0], 0
		if cap(q.jobs) > 8 {
			q.jobs = nil
		}
	}
	return dst, taken
}
