package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// In core mode, only a server can split an input among connections and keep each stream's order: it renames
// signal.<id> to signal.<partitions>.<partition>.<id>. With the count in the subject, a service that expects
// another count hears nothing, and so cannot seem to work while it misses some streams.

// PartitionIn returns the prefix or pattern on which one partition of an input arrives.
func PartitionIn(in string, partition, partitions int) string {
	return insertPartition(in, strconv.Itoa(partition), partitions)
}

func insertPartition(in, partition string, partitions int) string {
	root, _, _ := strings.Cut(in, "."+wildcard)
	return fmt.Sprintf("%s.%d.%s%s", root, partitions, partition, in[len(root):])
}

// A Mapping is a server's rule for renaming subjects.
type Mapping struct{ From, To string }

// String spells the rule as a server's configuration does.
func (m Mapping) String() string { return fmt.Sprintf("%q: %q", m.From, m.To) }

// PartitionMappings returns the rules that lead an input's subjects to those of PartitionIn.
func PartitionMappings(in string, partitions int, severalInputs bool) []Mapping {
	plain, named := Forms(in)
	mappings := []Mapping{{From: plain}}
	if severalInputs || !IsPattern(in) {
		mappings = append(mappings, Mapping{From: named})
	}
	partition := "{{partition(" + strconv.Itoa(partitions)
	for word := range Words(in) {
		partition += "," + strconv.Itoa(word+1)
	}
	for i, m := range mappings {
		to := insertPartition(m.From, partition+")}}", partitions)
		for word := range strings.Count(m.From, wildcard) {
			to = strings.Replace(to, wildcard, fmt.Sprintf("{{wildcard(%d)}}", word+1), 1)
		}
		mappings[i].To = to
	}
	return mappings
}
