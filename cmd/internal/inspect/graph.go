package inspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// Passes lists the names that GraphAfter takes.
func Passes() []string {
	names := []string{"typed"}
	for _, pass := range ops.Passes() {
		names = append(names, pass.Name)
	}
	return names
}

// GraphAfter returns a typed graph as one of the compiler's passes leaves it. Later passes are not
// run, so that it also shows a model which they refuse.
func GraphAfter(g *pulse.Graph, pass string) (*pulse.Graph, error) {
	passes := slices.Index(Passes(), pass)
	if passes < 0 {
		return nil, fault.New(fault.UnknownName, "there is no pass %q; there are: %s", pass, fault.Alternatives(pass, Passes()))
	}
	return pulse.RunPasses(g, ops.Passes()[:passes], nil)
}

// Text prints a graph with a line for each input, node and output.
func Text(g *pulse.Graph) string {
	lines := strings.Split(g.String(), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// Dot prints a graph for Graphviz. In a pulsed graph, the path that sets the latency is red, and
// state that is fed back is dashed.
func Dot(g *pulse.Graph) string {
	d := dotGraph{ids: map[*pulse.Wire]string{}}
	if sources := g.Sources(); len(sources) > 0 && sources[0].Queue != nil {
		d.path = latestPath(g)
	}
	d.WriteString("digraph model {\n\tnode [shape=box, fontname=Helvetica, fontsize=10];\n\tedge [fontname=Helvetica, fontsize=9];\n")
	for i, source := range g.Sources() {
		d.ids[source] = fmt.Sprintf("input%d", i)
		d.node(d.ids[source], "shape=ellipse", slices.Contains(d.path.wires, source), source.Name)
	}
	nodes, marked := g.Nodes(), d.path.nodes()
	places := map[*pulse.Node]int{}
	for i, n := range nodes {
		id := fmt.Sprintf("node%d", i)
		for _, out := range n.Outputs {
			d.ids[out] = id
		}
		places[n] = i
		d.node(id, "style=rounded", marked[n], nodeLines(n)...)
	}
	for i, n := range nodes {
		waitsFor := d.path.into(n)
		for slot, in := range n.Inputs {
			if in.Value == nil && slices.Index(n.Inputs, in) == slot {
				d.edge(in, d.ids[n.Outputs[0]], in == waitsFor, in.Node != nil && places[in.Node] >= i)
			}
		}
	}
	for i, out := range g.Outputs() {
		id, latest := fmt.Sprintf("output%d", i), d.path.wires != nil && out.Name == d.path.output
		d.node(id, "shape=ellipse", latest, out.Name)
		if out.Wire.Value == nil {
			d.edge(out.Wire, id, latest, false)
		}
	}
	return d.String() + "}\n"
}

// into returns the wire by which the path enters a node, or nil.
func (p path) into(n *pulse.Node) *pulse.Wire {
	if i := slices.IndexFunc(p.wires, func(w *pulse.Wire) bool { return w.Node == n }); i > 0 {
		return p.wires[i-1]
	}
	return nil
}

func nodeLines(n *pulse.Node) []string {
	lines := []string{n.Op.Name(), n.Name}
	if detailed, ok := n.Op.(fmt.Stringer); ok {
		lines[0] = detailed.String()
	}
	var constants []string
	for _, in := range n.Inputs {
		if in.Value != nil {
			constants = append(constants, in.Value.String())
		}
	}
	if constants != nil {
		lines = append(lines, strings.Join(constants, ", "))
	}
	return lines
}

// A dotGraph numbers its nodes, so that a file's own names stand only within labels.
type dotGraph struct {
	strings.Builder
	ids  map[*pulse.Wire]string
	path path
}

func (d *dotGraph) node(id, look string, onPath bool, lines ...string) {
	fmt.Fprintf(d, "\t%s [%s, label=%s%s];\n", id, look, dotLabel(lines...), highlight(onPath))
}

func (d *dotGraph) edge(from *pulse.Wire, to string, onPath, feedsBack bool) {
	look := highlight(onPath)
	if feedsBack {
		look = ", style=dashed, constraint=false"
	}
	fmt.Fprintf(d, "\t%s -> %s [label=%s%s];\n", d.ids[from], to, dotLabel(" "+from.String()), look)
}

func highlight(onPath bool) string {
	if onPath {
		return ", color=red, penwidth=2"
	}
	return ""
}

// Graphviz expands backslash sequences and HTML entities even in a quoted string.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func dotLabel(lines ...string) string {
	const longest = 100
	escaped := make([]string, len(lines))
	for i, line := range lines {
		runes := []rune(printable(line))
		if len(runes) > longest {
			runes = slices.Concat(runes[:longest/2], []rune("…"), runes[len(runes)-longest/2:])
		}
		escaped[i] = dotEscapes.Replace(string(runes))
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}

// printable spells out the characters of a name that would break a table, or command a terminal.
func printable(name string) string {
	var text strings.Builder
	for _, r := range name {
		if unicode.IsPrint(r) || r == utf8.RuneError {
			text.WriteRune(r)
		} else {
			text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return text.String()
}
