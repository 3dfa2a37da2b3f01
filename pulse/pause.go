package pulse

// SetPause has pause called between the kernel calls that compute s, on the goroutine that runs them, so
// that a service can interrupt a long batch. The streams of one batch should have the same. It is for
// this module's packages, and may change in any release.
func SetPause(s *Stream, pause func()) { s.state.SetPause(pause) }
