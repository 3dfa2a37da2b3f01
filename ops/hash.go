package ops

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"sync"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// An attributed op has attributes that its text lacks. That text is part of the hashes in the first release's snapshots.
type attributed interface{ Attributes() string }

func hashOf(g *pulse.Graph) [32]byte { return hashWith(g, true) }

func hashWith(g *pulse.Graph, attributes bool) [32]byte {
	if g.Identity != "" {
		return sha256.Sum256([]byte(g.Identity))
	}
	hash := sha256.New()
	hash.Write([]byte(g.String()))
	for _, n := range g.Nodes() {
		if op, ok := n.Op.(attributed); ok && attributes {
			fmt.Fprintf(hash, "%q %s", n.Name, op.Attributes())
		}
		if s, ok := n.Op.(*submodel.ScanOp); ok { // Its text shows nothing of its model.
			fmt.Fprintf(hash, "%x %v %d", hashWith(s.StepModel(), attributes), s.Feeds, s.Period)
		}
		if looper, ok := n.Op.(pulsing.Looper); ok {
			graphs, _ := looper.Subgraphs()
			for _, called := range graphs {
				fmt.Fprintf(hash, "%x", hashWith(called, attributes))
			}
		}
		for _, in := range n.Inputs {
			if in.Value != nil {
				_ = binary.Write(hash, binary.LittleEndian, in.Value.Floats)
				_ = binary.Write(hash, binary.LittleEndian, in.Value.Ints)
				hash.Write(in.Value.Bytes)
			}
		}
	}
	return [32]byte(hash.Sum(nil))
}

// hadHash returns a test for the hashes that snapshots of g had, or nil if there are none.
func hadHash(g *pulse.Graph) func([32]byte) bool {
	if g.Identity != "" {
		if pulse.EarlierIdentities(g) == nil {
			return nil
		}
		return (&identitySearch{identities: pulse.EarlierIdentities(g), verdicts: map[[32]byte]bool{}}).finds
	}
	old := decision.Version1Graph(g)
	earlier := hashWith(cmp.Or(old, g), false)
	return func(hash [32]byte) bool { return hash == earlier }
}

// An identitySearch remembers its verdicts, since a search is slow and every stored stream asks.
type identitySearch struct {
	identities iter.Seq[string]
	mu         sync.Mutex
	verdicts   map[[32]byte]bool
}

func (s *identitySearch) finds(hash [32]byte) bool {
	const maxVerdicts = 64
	s.mu.Lock()
	defer s.mu.Unlock()
	found, known := s.verdicts[hash]
	if known {
		return found
	}
	for identity := range s.identities {
		found = sha256.Sum256([]byte(identity)) == hash
		if found {
			break
		}
	}
	if len(s.verdicts) == maxVerdicts {
		clear(s.verdicts)
	}
	s.verdicts[hash] = found
	return found
}
