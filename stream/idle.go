package stream

import "time"

// frozenTime is how late a timer must be, for the process to count as having been frozen.
const frozenTime = time.Second

// idleTime ends silent streams. Silence counts only while the service can hear, and the timer runs only
// while there are entries.
type idleTime struct {
	expiry       *time.Timer
	expiryDue    time.Time
	hearingSince time.Time
}

// touch restarts an entry's idle time.
func (s *loop) touch(e *entry, now time.Time) {
	e.heard = now
	if e.age != nil {
		s.byAge.MoveToBack(e.age)
		return
	}
	e.age = s.byAge.PushBack(e)
	if s.byAge.Len() == 1 {
		s.expireIn(s.Limits.Idle)
	}
}

// silence returns how long a stream has sent nothing that the service would have heard.
func (s *loop) silence(e *entry, now time.Time) time.Duration {
	return min(now.Sub(e.heard), now.Sub(s.hearingSince))
}

func (s *loop) countsSilence() bool {
	return s.receiving && !s.stopping && !s.condition.Deaf && !s.keepsSilent && s.byAge.Len() > 0
}

// restartIdleTime gives every stream the whole idle time, from now.
func (s *loop) restartIdleTime() {
	s.hearingSince = time.Now()
	s.expireIn(s.Limits.Idle)
}

func (s *loop) stopIdleTime() {
	if s.expiry != nil {
		s.expiry.Stop()
	}
}

func (s *loop) expireIn(wait time.Duration) {
	if !s.countsSilence() {
		return
	}
	s.expiryDue = time.Now().Add(wait)
	if s.expiry == nil {
		s.expiry = time.AfterFunc(wait, s.expire)
	} else {
		s.expiry.Reset(wait)
	}
}

func (s *loop) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.expiryDue) > frozenTime { // The streams' messages may still be on their way in.
		s.restartIdleTime()
		return
	}
	for s.countsSilence() {
		e := s.byAge.Front().Value.(*entry)
		if left := s.Limits.Idle - s.silence(e, time.Now()); left > 0 {
			s.expireIn(left)
			return
		}
		s.retire(e, EndIdle)
	}
}
