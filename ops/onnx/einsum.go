package onnx

import (
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A term is a wire with a letter for each axis. Digits stand for the axes of an ellipsis.
type term struct {
	*pulse.Wire
	letters string
}

const ellipsisLetters = "9876543210"

func (t term) size(letter rune) pulse.Dim { return t.Shape[strings.IndexRune(t.letters, letter)] }

func keep(letters string, test func(rune) bool) string {
	return strings.Map(func(letter rune) rune {
		if test(letter) {
			return letter
		}
		return -1
	}, letters)
}

func among(letters string) func(rune) bool {
	return func(letter rune) bool { return strings.ContainsRune(letters, letter) }
}

func without(letters, others string) string {
	return keep(letters, func(letter rune) bool { return !among(others)(letter) })
}

func importEinsum(n *node) *pulse.Wire {
	terms, result := n.equation()
	product := terms[0]
	for i := range terms {
		needed := result
		for _, later := range terms[i+1:] {
			needed += later.letters
		}
		if i == 0 {
			product = n.summed(n.diagonal(product), needed)
		} else {
			next := n.summed(n.diagonal(terms[i]), needed+product.letters)
			product = n.summed(n.contract(product, next, needed), needed)
		}
	}
	return n.ordered(product, result).Wire
}

func (n *node) equation() (terms []term, result string) {
	equation := strings.ReplaceAll(n.text("equation", ""), " ", "")
	left, result, explicit := strings.Cut(equation, "->")
	all, broad := "", 0
	for i, letters := range listing(n, strings.Split(left, ","), len(n.all())) {
		if spare := n.rank(i) - len(letters) + len("..."); strings.Contains(letters, "...") && spare >= 0 && spare <= n.rank(i) {
			letters, broad = strings.Replace(letters, "...", ellipsisLetters[len(ellipsisLetters)-spare:], 1), max(broad, spare)
		}
		if len(letters) != n.rank(i) || strings.ContainsFunc(letters, func(r rune) bool { return r < '0' || r > 'z' }) {
			n.fail(fault.BadShape, "the equation %q does not suit input %d", equation, i)
		}
		terms, all = append(terms, term{n.in(i), letters}), all+letters
	}
	if !explicit {
		once := []rune(keep(without(all, ellipsisLetters), func(r rune) bool { return strings.Count(all, string(r)) == 1 }))
		slices.Sort(once)
		result = "..." + string(once)
	}
	result = strings.Replace(result, "...", ellipsisLetters[len(ellipsisLetters)-broad:], 1)
	if strings.ContainsFunc(result, func(r rune) bool { return !among(all)(r) || strings.Count(result, string(r)) > 1 }) {
		n.fail(fault.Malformed, "the result of the equation %q has a letter twice, or one that no input has", equation)
	}
	return terms, result
}

func (n *node) ordered(t term, letters string) term {
	var order []int
	for _, letter := range letters {
		order = append(order, strings.IndexRune(t.letters, letter))
	}
	return term{n.transpose(t.Wire, order...), letters}
}

// diagonal makes one axis of those that share a letter.
func (n *node) diagonal(t term) term {
	for i := 0; i < len(t.letters); i++ {
		if j := strings.LastIndexByte(t.letters, t.letters[i]); j != i {
			size := n.fixed(t.Shape[i])
			pairs := n.add(tensor.MoveAxis(j, i+1), t.Wire)
			flat := n.reshape(pairs, slices.Concat(pairs.Shape[:i], []pulse.Dim{sym.Const(size).Times(size)}, pairs.Shape[i+2:])...)
			return n.diagonal(term{n.add(tensor.Slice(i, 0, tensor.End, size+1), flat), t.letters[:j] + t.letters[j+1:]})
		}
	}
	return t
}

// summed sums over the axes whose letters are not needed.
func (n *node) summed(t term, needed string) term {
	axes := slices.DeleteFunc(upTo(len(t.letters)), func(i int) bool { return among(needed)(rune(t.letters[i])) })
	if len(axes) == 0 {
		return t
	}
	return term{n.squeeze(n.add(tensor.Reduce("Sum", axes...), t.Wire), axes), keep(t.letters, among(needed))}
}

// broadcastTo gives t an axis of size 1 for each axis that only the other term has, but for one time
// axis. They then count as batch axes, since time cannot be followed in a merged axis once a wire
// has it twice.
func (n *node) broadcastTo(t, other term) term {
	own := without(other.letters, t.letters)
	timed := keep(own, func(letter rune) bool { _, fixed := other.size(letter).Int(); return !fixed })
	if timed == "" || (len(timed) == 1 && t.TimeAxis() < 0) {
		return t
	}
	batch := without(own, timed[len(timed)-1:])
	return term{n.reshape(t.Wire, append(slices.Repeat([]pulse.Dim{one}, len(batch)), t.Shape...)...), batch + t.letters}
}

// contract multiplies two terms as matrices, and sums over the letters that both have and nothing else needs.
func (n *node) contract(a, b term, needed string) term {
	a, b = n.broadcastTo(a, b), n.broadcastTo(b, a)
	shared := keep(a.letters, among(b.letters))
	batch, inner := keep(shared, among(needed)), without(shared, needed)
	rows, columns := without(a.letters, shared), without(b.letters, shared)
	sizes := func(t term, letters string) (list []pulse.Dim) {
		for _, letter := range letters {
			list = append(list, t.size(letter))
		}
		return list
	}
	// The greater size of an inner axis wins, since the other may be broadcast.
	depth := sizes(a, inner)
	for i, d := range sizes(b, inner) {
		depth[i] = depth[i].Max(d)
	}
	matrix := func(t term, letters string, first, second []pulse.Dim) *pulse.Wire {
		w, shape := n.ordered(t, batch+letters).Wire, slices.Concat(sizes(t, batch), first, second)
		if !slices.EqualFunc(w.Shape, shape, pulse.Dim.Equal) {
			w = n.add(tensor.Expand(shape...), w)
		}
		return n.reshape(w, append(sizes(t, batch), volume(first), volume(second))...)
	}
	product := n.add(tensor.MatMul(), matrix(a, rows+inner, sizes(a, rows), depth), matrix(b, inner+columns, depth, sizes(b, columns)))
	return term{n.reshape(product, slices.Concat(product.Shape[:len(batch)], sizes(a, rows), sizes(b, columns))...), batch + rows + columns}
}
