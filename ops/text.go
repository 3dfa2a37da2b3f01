package ops

import (
	"fmt"
	"io"
)

// These print the attributes that the facts of a node do not show.

func (p transpose) String() string      { return fmt.Sprintf("Transpose%v", p.order) }
func (r *reduce) String() string        { return fmt.Sprintf("%s%v", r.Name(), r.axes) }
func (s softmax) String() string        { return fmt.Sprintf("Softmax{axis %d}", s.axis) }
func (g gatherElements) String() string { return fmt.Sprintf("GatherElements{axis %d}", g.axis) }
func (g gatherND) String() string       { return fmt.Sprintf("GatherND{batch %d}", g.batch) }
func (s *scatterND) String() string     { return "ScatterND" + s.combine }
func (p positions) String() string      { return fmt.Sprintf("Range{%v}", p.value) }
func (l lengths) String() string        { return fmt.Sprintf("Shape%v", l.sizes) }
func (r recurrent) String() string      { return r.Name() + flag(r.backward, "{backward}") }
func (d *dft) String() string           { return fmt.Sprintf("DFT{%d%s}", d.n, flag(d.inverse, ", inverse")) }
func (c conv) String() string           { return fmt.Sprintf("Conv{%s, groups %d}", c.text(), c.groups) }
func (p pool) String() string           { return fmt.Sprintf("%s{%v, %s}", p.Name(), p.kernel, p.text()) }

func (c convTranspose) String() string {
	return fmt.Sprintf("ConvTranspose{%s, groups %d}", c.text(), c.groups)
}

func (n normalize) String() string {
	return fmt.Sprintf("Normalize{axis %d, epsilon %g}", n.axis, n.epsilon)
}

func (a argBest) String() string {
	return fmt.Sprintf("%s{axis %d%s}", a.Name(), a.axis, flag(a.last, ", last"))
}

func (s cumSum) String() string {
	return fmt.Sprintf("CumSum{axis %d%s%s}", s.axis, flag(s.exclusive, ", exclusive"), flag(s.reverse, ", reverse"))
}

func (w Geometry) text() string {
	return fmt.Sprintf("strides %v, dilations %v, pads %v%s%s", w.Strides, w.Dilations, w.Pads, w.Same, flag(w.Ceil, ", ceil"))
}

func flag(set bool, text string) string {
	if set {
		return text
	}
	return ""
}

// describe writes what else tells one op from another of the same text.
func describe(w io.Writer, op any) {
	if s, ok := op.(*scan); ok {
		fmt.Fprintf(w, "%x %v %d", hashOf(s.model), s.feeds, s.period)
	}
}
