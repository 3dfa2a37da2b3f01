package ops_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pulsed/pulsed/internal/fault"
)

var (
	// The default starts a graph with every pair of rules.
	graphCount = flag.Int("graphs", 1400, "how many random graphs TestRandomGraphs checks")
	firstSeed  = flag.Uint64("seed", 0, "the seed of the first random graph")
)

// TestRandomGraphs holds random graphs to the promises. For the long run:
//
//	go test ./ops -run TestRandomGraphs -timeout 2h -graphs 100000
func TestRandomGraphs(t *testing.T) {
	const maxFailures = 25
	count := *graphCount
	if testing.Short() {
		count /= 10
	}
	for i, failures := 0, 0; i < count && failures < maxFailures; i++ {
		c := recipeFor(*firstSeed + uint64(i))
		if err := c.check(); err != nil {
			c, err = c.shrunk(err)
			t.Errorf("%v: %v\n%v", c, err, c.build(false).g)
			failures++
		}
	}
}

func (c recipe) check() (err error) {
	defer fault.Recover(&err)
	m := c.build(false)
	if m.g.Err() != nil {
		return fmt.Errorf("built: %w", m.g.Err())
	}
	plain := m.g
	if m.hasPlainForm {
		plain = c.build(true).g
	}
	return (&trial{graph: m.g, plain: plain, startUp: m.startUp}).run(c.seed)
}

// shrunk drops stages for as long as the same promise breaks.
func (c recipe) shrunk(failure error) (recipe, error) {
	promise, _, _ := strings.Cut(failure.Error(), ":")
	for i := range c.stages {
		smaller := recipe{c.seed, slices.Delete(slices.Clone(c.stages), i, i+1)}
		if err := smaller.check(); err != nil && strings.HasPrefix(err.Error(), promise) {
			return smaller.shrunk(err)
		}
	}
	return c, failure
}
