package convert

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
)

const cachedResamplers = 32

// resamplers is shared by the whole process, since a compiled resampler never changes.
var resamplers cache

type resamplerKey struct{ from, to, channels int }

func resamplerFor(from Source, to Target) (key resamplerKey, needed bool) {
	from = from.resolve(to)
	return resamplerKey{from.Rate, to.Rate, to.Width}, to.Rate != 0 && from.Rate != to.Rate
}

// A cache keeps the most recently used resamplers. An evicted one lives on in its streams.
type cache struct {
	mu      sync.Mutex
	entries []*cacheEntry // least recently used first
}

type cacheEntry struct {
	key      resamplerKey
	model    func() (*pulse.Model, error)
	compiled atomic.Bool
}

// get compiles outside the lock, so that only those who need the same resampler wait for it.
func (c *cache) get(key resamplerKey) (*pulse.Model, error) {
	c.mu.Lock()
	entry := &cacheEntry{key: key, model: sync.OnceValues(key.compile)}
	if i := c.index(key); i >= 0 {
		entry = c.entries[i]
		c.entries = slices.Delete(c.entries, i, i+1)
	} else if len(c.entries) == cachedResamplers {
		c.entries = slices.Delete(c.entries, 0, 1)
	}
	c.entries = append(c.entries, entry)
	c.mu.Unlock()

	defer entry.compiled.Store(true)
	return entry.model()
}

func (c *cache) has(key resamplerKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.index(key)
	return i >= 0 && c.entries[i].compiled.Load()
}

func (c *cache) index(key resamplerKey) int {
	return slices.IndexFunc(c.entries, func(entry *cacheEntry) bool { return entry.key == key })
}

func (k resamplerKey) compile() (*pulse.Model, error) {
	g := pulse.NewGraph()
	g.Source("in", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, k.channels)})
	g.Output("out", g.Chain(dsp.Resample(k.from, k.to)))
	return ops.Compile(g)
}
