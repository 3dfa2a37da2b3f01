package pipeline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

var builtinStage = stageKind{
	name: "builtin",
	doc: "Stands for the stages of a [built-in pipeline](models.md), on a signal that is resampled to its rate. This stage is its first output. " +
		"The others keep their names, such as `segments`; one that is taken gets this stage's name and `_` in front.",
	fields: settings.Fields{
		key("name", settings.Choice(origin.Builtins()...), required, "The built-in pipeline."),
		key("override", settings.OneOrMore(settings.Text()), "", "Changes to its settings, such as `segments.threshold=0.7`."),
	},
	build: func(s *stage, _ series) series { return s.fault("", "found a built-in pipeline that cannot be read") }, // Any other has been expanded.
}

// expandBuiltins replaces each stage of the type builtin. One that is at fault stays, to be reported with the file's other faults.
func expandBuiltins(root *settings.Node, faults *settings.Faults) {
	stages, inputs := root.Get("stages"), root.Get("inputs").Keys()
	if stages == nil || len(inputs) == 0 || len(stages.Entries) > maxStages {
		return
	}
	taken, above, afterBuiltin := slices.Concat(inputs, stages.Keys()), inputs[0], false
	var expanded []settings.Entry
	for _, entry := range stages.Entries {
		inner := readBuiltin(entry, faults)
		if (inner != nil || afterBuiltin) && entry.Value.Form == settings.Mapping && entry.Value.Get("from") == nil {
			entry.Value.Put("from", scalar(entry.Key.Place, above))
		}
		above, afterBuiltin = entry.Key.Text, inner != nil
		if inner == nil {
			expanded = append(expanded, entry)
			continue
		}
		for _, own := range inline(entry, inner, taken) {
			expanded, taken = append(expanded, own), append(taken, own.Key.Text)
		}
	}
	stages.Entries = expanded
}

// readBuiltin returns the pipeline that a stage names, or nil.
func readBuiltin(entry settings.Entry, faults *settings.Faults) *settings.Node {
	if kind := entry.Value.Get("type"); kind == nil || kind.Text != builtinStage.name {
		return nil
	}
	var own settings.Faults
	values := builtinStage.allFields().Check(entry.Value, entry.Key.Place, entry.Key.Text, &own, "type")
	if own.Len() > 0 || len(values.Node("from").List()) > 1 {
		return nil
	}
	inner, err := origin.ReadBuiltin(values.Text("name"))
	if err != nil {
		return nil
	}
	for _, assignment := range values.Node("override").Texts() {
		override(inner, assignment, faults)
	}
	return inner
}

// inline returns a built-in pipeline's stages, as they stand in place of host. A resampler takes the place of its input.
func inline(host settings.Entry, inner *settings.Node, taken []string) []settings.Entry {
	input, outputs := inner.Get("inputs").Entries[0], inner.Get("outputs")
	resampler := &settings.Node{Place: host.Key.Place, Form: settings.Mapping}
	resampler.Put("type", scalar(host.Key.Place, "resample"))
	resampler.Put("rate", cmp.Or(input.Value.Get("rate"), scalar(host.Key.Place, "")))
	resampler.Put("from", host.Value.Get("from"))
	stages := slices.Concat([]settings.Entry{{Key: input.Key, Value: resampler}}, inner.Get("stages").Entries)

	firstOutput := outputs.List()
	for _, entry := range outputs.Entries {
		firstOutput = append(firstOutput, entry.Value)
	}
	names := map[string]string{firstOutput[0].Text: host.Key.Text}
	for _, entry := range stages {
		if name := entry.Key.Text; names[name] == "" && slices.Contains(taken, name) {
			names[name] = host.Key.Text + "_" + name
		}
	}
	renamed := func(ref *settings.Node) *settings.Node {
		name, _, _ := strings.Cut(ref.Text, ".")
		return scalar(ref.Place, cmp.Or(names[name], name)+ref.Text[len(name):])
	}
	for i := range stages {
		stages[i].Key = renamed(stages[i].Key)
		if i == 0 {
			continue
		}
		from := &settings.Node{Place: stages[i].Key.Place, Form: settings.Sequence}
		for _, ref := range stages[i].Value.Get("from").List() {
			from.Items = append(from.Items, renamed(ref))
		}
		if from.Items == nil {
			from = stages[i-1].Key
		}
		stages[i].Value.Put("from", from)
	}
	return stages
}

func scalar(at settings.Place, text string) *settings.Node {
	return &settings.Node{Place: at, Form: settings.Scalar, Text: text}
}
