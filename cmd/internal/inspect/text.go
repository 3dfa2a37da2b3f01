package inspect

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
)

// Detail chooses the long lists that WriteText adds.
type Detail struct {
	// Nodes lists every node, and every change of look-ahead on the path that sets the latency.
	Nodes bool
	// Plan lists each step of the plan, and each part of the state.
	Plan bool
}

// WriteText prints the report for people. Without detail, its length does not grow with the nodes.
func (r Report) WriteText(w io.Writer, detail Detail) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	r.writeSummary(table)
	r.writePorts(table)
	r.writeClasses(table)
	writeStages(table, r.Stages)
	if r.Latency != nil {
		writeChanges(table, r.Latency.Changes, detail.Nodes)
	}
	if detail.Nodes {
		writeNodes(table, r.Nodes)
	}
	if detail.Plan {
		r.writePlan(table)
	} else if !detail.Nodes {
		writeFamilies(table, r.Plan)
	}
	return table.Flush()
}

func (r Report) writeSummary(table io.Writer) {
	fmt.Fprintf(table, "model\t%s\n", printable(r.Name))
	fmt.Fprintf(table, "hop\t%s\n", steps(float64(r.Hop), r.HopMS))
	if l := r.Latency; l != nil {
		fmt.Fprintf(table, "latency\t%s of look-ahead, at output %s\n", steps(l.InputSteps, l.MS), printable(l.Output))
	}
	fmt.Fprintf(table, "state\t%s per stream\n", scaled(float64(r.StateBytes), "B"))
	fmt.Fprintf(table, "weights\t%s, shared\n", scaled(float64(r.WeightBytes), "B"))
	fmt.Fprintf(table, "work\t%s multiply-adds per hop\n", scaled(r.MultiplyAdds, ""))
	fmt.Fprintf(table, "kernels\t%s\n", r.Kernels)
}

func (r Report) writePorts(table io.Writer) {
	fmt.Fprintln(table, "\nPORT\tNAME\tTYPE\tSHAPE\tRATE\tLOOK-AHEAD")
	for _, name := range inOrder(r.Inputs) {
		port := r.Inputs[name]
		fmt.Fprintf(table, "input\t%s\t%s\t%s\t%s\t-\n", printable(name), port.Type, port.shape(), port.rate())
	}
	for _, name := range inOrder(r.Outputs) {
		port := r.Outputs[name]
		fmt.Fprintf(table, "output\t%s\t%s\t%s\n", printable(name), port.Type, port.cells())
	}
}

func (r Report) writeClasses(table io.Writer) {
	heads := "\nOUTPUT\tCLASSES\n"
	for _, name := range inOrder(r.Outputs) {
		port := r.Outputs[name]
		classes := slices.Clone(port.Classes)
		for i, label := range port.Labels {
			if number := fmt.Sprint(label); number != classes[i] {
				classes[i] = number + " = " + classes[i]
			}
		}
		if classes != nil {
			fmt.Fprintf(table, "%s%s\t%s\n", heads, printable(name), printable(strings.Join(classes, ", ")))
			heads = ""
		}
	}
}

func inOrder(ports map[string]Port) []string {
	return slices.SortedFunc(maps.Keys(ports), func(a, b string) int { return cmp.Compare(ports[a].Index, ports[b].Index) })
}

func (s Signal) shape() string {
	if s.Type == pulse.Events.String() {
		return "-"
	}
	return feed.ShapeText(s.Row, s.Axis)
}

func (s Signal) rate() string {
	switch {
	case s.Steps == 0:
		return "once"
	case s.Hertz > 0:
		return fmt.Sprintf("%.6g Hz", s.Hertz)
	}
	return fmt.Sprintf("%d per %d", s.Steps, s.Per)
}

func (s Signal) cells() string {
	return s.shape() + "\t" + s.rate() + "\t" + steps(float64(s.Lookahead), s.LookaheadMS)
}

const (
	partHeads  = "SHAPE\tRATE\tLOOK-AHEAD\tSTATE\tWORK\tKERNELS"
	pathLegend = "* is on the path that sets the latency"
)

func (p Part) markedName() string {
	if p.OnPath {
		return "* " + printable(p.Name)
	}
	return "  " + printable(p.Name)
}

func (p Part) cells(kernels []string) string {
	return strings.Join([]string{p.Signal.cells(), amount(float64(p.StateBytes), "B"), amount(p.MultiplyAdds, ""), firstFew(kernels)}, "\t")
}

func writeStages(table io.Writer, stages []Part) {
	if len(stages) == 0 {
		return
	}
	fmt.Fprintln(table, "\n  STAGE\t"+partHeads)
	for _, stage := range stages {
		var families []string
		for _, kernel := range stage.Kernels {
			if !slices.Contains(families, family(kernel)) {
				families = append(families, family(kernel))
			}
		}
		fmt.Fprintf(table, "%s\t%s\n", stage.markedName(), stage.cells(families))
	}
	fmt.Fprintln(table, pathLegend)
}

func writeNodes(table io.Writer, nodes []Part) {
	fmt.Fprintln(table, "\n  NODE\tOP\t"+partHeads)
	for _, node := range nodes {
		fmt.Fprintf(table, "%s\t%s\t%s\n", node.markedName(), firstFew(node.Ops), node.cells(node.Kernels))
	}
	fmt.Fprintln(table, pathLegend)
}

// writeChanges lists all the changes, or else only the largest and the sum of the others.
func writeChanges(table io.Writer, changes []Change, all bool) {
	const most = 6
	if len(changes) == 0 {
		return
	}
	if !all && len(changes) > most {
		changes = largest(changes, most-1)
	}
	fmt.Fprintln(table, "\nLOOK-AHEAD ARISES IN\tADDS, IN INPUT STEPS")
	for _, change := range changes {
		fmt.Fprintf(table, "%s\t%s\n", printable(change.Node), steps(change.InputSteps, change.MS))
	}
}

func largest(changes []Change, count int) (kept []Change) {
	places := make([]int, len(changes))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int {
		return cmp.Compare(math.Abs(changes[b].InputSteps), math.Abs(changes[a].InputSteps))
	})
	rest := Change{Node: fmt.Sprintf("%d other nodes; see --nodes", len(changes)-count)}
	if changes[0].MS != nil {
		rest.MS = new(0.0)
	}
	for i, change := range changes {
		if slices.Contains(places[:count], i) {
			kept = append(kept, change)
			continue
		}
		rest.InputSteps += change.InputSteps
		if rest.MS != nil {
			*rest.MS += *change.MS
		}
	}
	return append(kept, rest)
}

var kernelDetails = regexp.MustCompile(`(_\d|\+).*`)

// family drops a kernel's sizes, and what is fused after it.
func family(kernel string) string { return kernelDetails.ReplaceAllString(kernel, "") }

// writeFamilies sums the plan by kernel family. Steps with neither products nor weights share one row.
func writeFamilies(table io.Writer, plan []Step) {
	const others = "others"
	totals, counts := map[string]Step{}, map[string]int{}
	for _, step := range plan {
		name := family(step.Kernel)
		if step.MultiplyAdds == 0 && step.WeightBytes == 0 {
			name = others
		}
		total := totals[name]
		totals[name] = Step{Kernel: name, MultiplyAdds: total.MultiplyAdds + step.MultiplyAdds, WeightBytes: total.WeightBytes + step.WeightBytes}
		counts[name]++
	}
	fmt.Fprintln(table, "\nKERNEL\tSTEPS\tWORK\tWEIGHTS")
	for _, total := range slices.SortedFunc(maps.Values(totals), func(a, b Step) int {
		return cmp.Or(cmp.Compare(b.MultiplyAdds, a.MultiplyAdds), cmp.Compare(b.WeightBytes, a.WeightBytes), cmp.Compare(a.Kernel, b.Kernel))
	}) {
		fmt.Fprintf(table, "%s\t%d\t%s\n", total.Kernel, counts[total.Kernel], total.cells())
	}
}

func (r Report) writePlan(table io.Writer) {
	fmt.Fprintln(table, "\nNODE\tKERNEL\tWORK\tWEIGHTS")
	for _, step := range r.Plan {
		if step.Serial {
			step.Kernel += " (serial)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable(step.Node), step.Kernel, step.cells())
	}
	fmt.Fprintln(table, "\nSTATE\tSIZE")
	for _, part := range r.State {
		fmt.Fprintf(table, "%s\t%s\n", printable(part.Name), scaled(float64(part.Bytes), "B"))
	}
}

func (s Step) cells() string {
	return amount(s.MultiplyAdds, "") + "\t" + amount(float64(s.WeightBytes), "B")
}

func firstFew(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s, +%d", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}

func steps(count float64, milliseconds *float64) string {
	text := fmt.Sprintf("%.9g steps", count)
	if math.Abs(count) == 1 {
		text = strings.TrimSuffix(text, "s")
	}
	if milliseconds != nil {
		text += fmt.Sprintf(" (%.6g ms)", *milliseconds)
	}
	return text
}

// amount is scaled for a table, in which a dash makes the other figures stand out.
func amount(value float64, unit string) string {
	if value == 0 {
		return "-"
	}
	return scaled(value, unit)
}

// scaled prints three digits of a value, with a decimal prefix.
func scaled(value float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for value >= 999.5 && len(prefixes) > 1 {
		value, prefixes = value/1000, prefixes[1:]
	}
	return strings.TrimSpace(fmt.Sprintf("%.3g %s%s", value, prefixes[0], unit))
}
