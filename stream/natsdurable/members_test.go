package natsdurable

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoPartitionGoesBackToTheOldModelInARollOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		partitions, count, startFirst := 1+random.IntN(32), 2+random.IntN(8), random.IntN(2) == 0
		next := []string{"a", "z"}[random.IntN(2)] // The old model is "m", and either may sort first.
		models, moved := map[string]string{}, map[int]bool{}
		check := func() {
			view := members{peers: map[string]*peer{}}
			for id, model := range models {
				view.self, view.peers[id] = member{model, id}, &peer{beat: beat{Model: model}}
			}
			delete(view.peers, view.self.id)
			counts := map[string]int{}
			for partition, id := range assign(view.staying(), partitions) {
				require.Contains(t, models, id)
				require.False(t, moved[partition] && models[id] != next)
				moved[partition] = models[id] == next
				counts[id]++
			}
			var shares []int
			for id := range models {
				shares = append(shares, counts[id])
			}
			require.LessOrEqual(t, slices.Max(shares)-slices.Min(shares), 1)
		}
		for i := range count {
			models["old"+strconv.Itoa(i)] = "m"
		}
		for i := range count {
			steps := []func(){func() { delete(models, "old"+strconv.Itoa(i)) }, func() { models["new"+strconv.Itoa(random.Int())] = next }}
			if startFirst {
				slices.Reverse(steps)
			}
			for _, step := range steps {
				step()
				check()
			}
		}
	}
}
