package inspect

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pulsed/pulsed/internal/feed"
	"github.com/pulsed/pulsed/pulse"
)

// WriteText prints the report for people. With detail, it lists each step of the plan and each part
// of the state.
func (r Report) WriteText(w io.Writer, detail bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "model\t%s\n", r.Name)
	fmt.Fprintf(table, "hop\t%s\n", steps(int64(r.Hop), r.HopMS))
	fmt.Fprintf(table, "state\t%s per stream\n", scaled(float64(r.StateBytes), "B"))
	fmt.Fprintf(table, "weights\t%s, shared\n", scaled(float64(r.WeightBytes), "B"))
	fmt.Fprintf(table, "work\t%s multiply-adds per hop\n", scaled(r.MultiplyAdds, ""))
	fmt.Fprintf(table, "kernels\t%s\n", r.Kernels)

	fmt.Fprintln(table, "\nPORT\tNAME\tTYPE\tSHAPE\tRATE\tLOOK-AHEAD")
	for _, name := range inOrder(r.Inputs) {
		fmt.Fprintf(table, "input\t%s\t%s\t-\n", name, r.Inputs[name].cells())
	}
	for _, name := range inOrder(r.Outputs) {
		port := r.Outputs[name]
		fmt.Fprintf(table, "output\t%s\t%s\t%s\n", name, port.cells(), steps(port.Lookahead, port.LookaheadMS))
	}
	if detail {
		r.writeDetail(table)
	} else {
		r.writeKernels(table)
	}
	return table.Flush()
}

func inOrder(ports map[string]Port) []string {
	return slices.SortedFunc(maps.Keys(ports), func(a, b string) int { return cmp.Compare(ports[a].Index, ports[b].Index) })
}

func (p Port) cells() string {
	shape, rate := "-", fmt.Sprintf("%d per %d", p.Steps, p.Per)
	if p.Type != pulse.Events.String() {
		shape = feed.ShapeText(p.Row, p.Axis)
	}
	if p.Steps == 0 {
		rate = "once"
	} else if p.Hertz > 0 {
		rate = fmt.Sprintf("%.6g Hz", p.Hertz)
	}
	return p.Type + "\t" + shape + "\t" + rate
}

func (r Report) writeKernels(table io.Writer) {
	totals, counts := map[string]Step{}, map[string]int{}
	for _, step := range r.Plan {
		total := totals[step.Kernel]
		totals[step.Kernel] = Step{Kernel: step.Kernel, MultiplyAdds: total.MultiplyAdds + step.MultiplyAdds, WeightBytes: total.WeightBytes + step.WeightBytes}
		counts[step.Kernel]++
	}
	fmt.Fprintln(table, "\nKERNEL\tSTEPS\tMULTIPLY-ADDS\tWEIGHTS")
	for _, total := range slices.SortedFunc(maps.Values(totals), func(a, b Step) int {
		return cmp.Or(cmp.Compare(b.MultiplyAdds, a.MultiplyAdds), cmp.Compare(a.Kernel, b.Kernel))
	}) {
		fmt.Fprintf(table, "%s\t%d\t%s\n", total.Kernel, counts[total.Kernel], total.cells())
	}
}

func (r Report) writeDetail(table io.Writer) {
	fmt.Fprintln(table, "\nNODE\tKERNEL\tMULTIPLY-ADDS\tWEIGHTS")
	for _, step := range r.Plan {
		if step.Serial {
			step.Kernel += " (serial)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", step.Node, step.Kernel, step.cells())
	}
	fmt.Fprintln(table, "\nSTATE\tSIZE")
	for _, part := range r.State {
		fmt.Fprintf(table, "%s\t%s\n", part.Name, scaled(float64(part.Bytes), "B"))
	}
}

func (s Step) cells() string {
	return scaled(s.MultiplyAdds, "") + "\t" + scaled(float64(s.WeightBytes), "B")
}

func steps(count int64, milliseconds *float64) string {
	text := fmt.Sprintf("%d steps", count)
	if count == 1 {
		text = "1 step"
	}
	if milliseconds != nil {
		text += fmt.Sprintf(" (%.6g ms)", *milliseconds)
	}
	return text
}

// scaled prints three digits of a value, with a decimal prefix.
func scaled(value float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for value >= 999.5 && len(prefixes) > 1 {
		value, prefixes = value/1000, prefixes[1:]
	}
	return strings.TrimSpace(fmt.Sprintf("%.3g %s%s", value, prefixes[0], unit))
}
