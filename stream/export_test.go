package stream

// StopTimer reports whether the service was due to wake by itself.
func (s *Service) StopTimer() bool { return s.loop.expiry.Stop() }
