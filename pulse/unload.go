package pulse

import (
	"hash/crc32"
	"slices"
	"sync"

	"github.com/pulsed/pulsed/internal/fault"
)

// minUnloaded is the size in bytes from which a constant is worth unloading.
const minUnloaded = 16 << 10

// An Unloader lets imported graphs outlive their compilation without their weights, of which the model
// has a packed copy. Its zero value is ready for use.
//
// The large constants of an unloaded graph have a type and a shape, and no elements. The graph gets them
// back, by importing again, as soon as it is verified, evaluated, compiled, inlined or extended.
type Unloader struct {
	standIns map[*Tensor]*Tensor // for each weight
	mu       sync.Mutex
	imports  []reimport // those whose stand-ins are still empty
}

type reimport struct {
	standIns []*Tensor
	checksum uint32
	again    func() (*Graph, error)
}

// Track notes the weights of a graph that has just been imported. Again must make an equal graph.
func (u *Unloader) Track(g *Graph, again func() (*Graph, error)) {
	if u.standIns == nil {
		u.standIns = map[*Tensor]*Tensor{}
	}
	weights := g.weights()
	noted := reimport{checksum: checksumOf(weights), again: again}
	for _, x := range weights {
		if u.standIns[x] == nil {
			u.standIns[x] = &Tensor{Type: x.Type, Shape: x.Shape}
		}
		noted.standIns = append(noted.standIns, u.standIns[x])
	}
	u.imports = append(u.imports, noted)
}

// Unload takes the noted weights out of graphs, and out of the graphs within their ops. It may be called once.
func (u *Unloader) Unload(graphs ...*Graph) {
	if len(u.standIns) == 0 {
		return
	}
	eachWire(graphs, func(w *Wire) {
		if standIn := u.standIns[w.Value]; standIn != nil {
			w.Value = standIn
		}
		w.graph.unloader = u
	})
	u.standIns = nil
}

// reload gives an unloaded graph its weights back.
func (g *Graph) reload() error {
	u := g.unloader
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for ; len(u.imports) > 0; u.imports = u.imports[1:] {
		twin, err := u.imports[0].again()
		if err != nil {
			return err
		}
		standIns, weights := u.imports[0].standIns, twin.weights()
		alike := func(a, b *Tensor) bool { return a.Type == b.Type && slices.Equal(a.Shape, b.Shape) }
		if !slices.EqualFunc(standIns, weights, alike) || checksumOf(weights) != u.imports[0].checksum {
			return fault.New(fault.Internal, "the model's weights differ from one import to the next")
		}
		for i, x := range weights {
			standIns[i].Floats, standIns[i].Ints, standIns[i].Bytes = x.Floats, x.Ints, x.Bytes
		}
	}
	return nil
}

// checksumOf reads only the start of each of the weights, which is enough to show that two have changed places.
func checksumOf(weights []*Tensor) (sum uint32) {
	for _, x := range weights {
		sum = crc32.Update(sum, crc32.IEEETable, MemoryOf(x)[:minUnloaded])
	}
	return sum
}

// weights lists the large constants, in an order that equal graphs share. It leaves out the types
// of indices, which tell where an output lies in time.
func (g *Graph) weights() (list []*Tensor) {
	eachWire([]*Graph{g}, func(w *Wire) {
		if x := w.Value; x != nil && x.Type != Int64 && x.Type != Int32 && len(MemoryOf(x)) >= minUnloaded {
			list = append(list, x)
		}
	})
	return list
}

// inliner marks an op that holds graphs. It lists those that a compiled model does not run, because the
// node's rule for time copies them. Any other must keep its weights.
type inliner interface{ InlinedGraphs(n *Node) []*Graph }

// eachWire visits every wire that the graphs keep in memory, even those on which no output depends.
func eachWire(graphs []*Graph, visit func(w *Wire)) {
	var waiting []*Wire
	seen := map[any]bool{(*Wire)(nil): true, (*Node)(nil): true}
	addGraphs := func(graphs []*Graph) {
		for _, g := range graphs {
			waiting = append(append(waiting, g.sources...), g.last)
			for _, out := range g.outputs {
				waiting = append(waiting, out.Wire)
			}
		}
	}
	addNode := func(n *Node) {
		if seen[n] {
			return
		}
		seen[n], waiting = true, append(append(waiting, n.Inputs...), n.Outputs...)
		if op, inlines := n.Op.(inliner); inlines {
			addGraphs(op.InlinedGraphs(n))
		}
	}
	for addGraphs(graphs); len(waiting) > 0; waiting = waiting[1:] {
		w := waiting[0]
		if seen[w] {
			continue
		}
		seen[w] = true
		visit(w)
		addNode(w.Node)
		for _, reader := range w.readers {
			addNode(reader)
		}
	}
}
