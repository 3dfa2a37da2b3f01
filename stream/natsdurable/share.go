package natsdurable

import (
	"errors"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
)

// takeTimeout is how long a partition may take to move before that is a problem.
const takeTimeout = 10 * time.Second

// A share is a partition that a worker should serve, or still does. It outlasts the owners that fail at it.
type share struct {
	owner *owner // nil between owners
	// since is when it was assigned, or its last owner that worked failed.
	since time.Time
	// failure ended its last owner, which had got to reached.
	failure error
	reached position
	// resting says that it failed since the last heartbeat.
	resting bool
	// former is the last owner that had streams. They are lost with the store, if it is.
	former *owner
}

func (s *share) working() bool { return s.owner != nil && s.owner.working.Load() }

func (s *share) problem() error {
	switch {
	case s.owner != nil && s.owner.trouble() != nil:
		return s.owner.trouble()
	case s.working():
		return nil
	case s.failure != nil:
		return s.failure
	case time.Since(s.since) > takeTimeout:
		return fault.New(fault.NoJetStream, "it has not started within %v; another worker may be slow to hand it over", takeTimeout)
	}
	return nil
}

// progress returns nil if the share has no owner that serves it.
func (s *share) progress() *progress {
	if s.owner == nil {
		return nil
	}
	if p := s.owner.progress.Load(); p != nil && p.serving {
		return p
	}
	return nil
}

// lag returns the age of the last entry that was run, if later ones wait. Due is one that should have been.
func (s *share) lag(due uint64) time.Duration {
	at, behind := s.reached, !s.working()
	if s.owner != nil {
		if p := s.owner.progress.Load(); p != nil {
			at, behind = p.at, p.behind || p.shared < due || s.problem() != nil
		}
	}
	switch {
	case !behind:
		return 0
	case at.Time.IsZero():
		return time.Since(s.since)
	}
	return max(time.Since(at.Time), 0)
}

// fail records the end of the share's owner.
func (s *share) fail(err error) {
	o := s.owner
	if s.working() {
		s.since = time.Now()
	}
	if o.at.Sequence > s.reached.Sequence || o.at.Time.After(s.reached.Time) { // Only time tells, after a rewind.
		s.reached = o.at
	}
	if s.progress() != nil && !errors.Is(err, fault.Internal) {
		s.former = o
	}
	s.owner, s.failure, s.resting = nil, err, true
}
