package stream

import (
	"maps"
	"sync"
)

// rememberedEndings is the least number of inputs whose ending is remembered. The most is twice that.
const rememberedEndings = 2048

// endings remembers where recent streams stopped, so that an id which goes on from there can be told
// from one that lost its state. It is safe for concurrent use.
type endings struct {
	mu sync.Mutex
	savedEndings
}

// The fields' names of these three types are part of the snapshot format.
type (
	savedEndings struct{ Newer, Older map[endedInput]ending }

	endedInput struct {
		ID    string
		Input int
	}

	ending struct {
		// Finished says that the producer ended the input, at the offset End.
		Finished bool
		End      int64
		// Origin is the offset at which the clock of the id's next stream is 0, if its offsets go on.
		Origin int64
	}
)

func (e *endings) remember(key endedInput, last ending) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Newer == nil || len(e.Newer) >= rememberedEndings {
		e.Newer, e.Older = map[endedInput]ending{}, e.Newer
	}
	e.Newer[key] = last
}

// recall returns the zero ending for an input that is not remembered.
func (e *endings) recall(key endedInput) ending {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last, known := e.Newer[key]; known {
		return last
	}
	return e.Older[key]
}

func (e *endings) forget(key endedInput) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.Newer, key)
	delete(e.Older, key)
}

func (e *endings) save() savedEndings {
	e.mu.Lock()
	defer e.mu.Unlock()
	return savedEndings{maps.Clone(e.Newer), maps.Clone(e.Older)}
}

func (e *endings) restore(saved savedEndings) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.savedEndings = saved
}
