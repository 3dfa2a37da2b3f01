// Package logonce keeps a problem that goes on from filling the log.
package logonce

import (
	"sync"
	"time"
)

const (
	// quietTime is how long a problem must have been absent to be news again.
	quietTime = time.Minute
	// remembered bounds the memory, since a client may be able to make each problem differ.
	remembered = 256
)

// Filter tells a new problem from one that goes on. The zero value is ready, and safe for concurrent use.
type Filter struct {
	mu   sync.Mutex
	seen map[string]time.Time
}

// IsNews records a problem, and reports whether it is worth logging.
func (f *Filter) IsNews(problem string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	last, known := f.seen[problem]
	if f.seen == nil || !known && len(f.seen) >= remembered {
		f.seen = map[string]time.Time{}
	}
	f.seen[problem] = time.Now()
	return !known || time.Since(last) > quietTime
}
