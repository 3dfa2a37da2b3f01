package pipeline

import (
	"encoding/json"

	"github.com/pulsed/pulsed/stream/internal/settings"
)

// Schema returns the JSON Schema of pipeline files, with which an editor completes and checks them.
func Schema() []byte {
	type object = map[string]any
	var names []string
	var cases []any
	for _, group := range stageGroups {
		for _, kind := range group.kinds {
			names = append(names, kind.name)
			cases = append(cases, object{
				"if":   object{"properties": object{"type": object{"const": kind.name}}, "required": []string{"type"}},
				"then": kind.allFields().Schema(object{"type": object{"const": kind.name, "description": kind.doc}}),
			})
		}
	}
	named := func(doc string, each object) object {
		return object{"description": doc, "type": "object", "minProperties": 1, "maxProperties": maxStages, "additionalProperties": each}
	}
	input := inputFields.Schema(object{})
	input["type"] = []string{"object", "null"}
	schema := fileFields.Schema(object{
		"inputs": named("The signals that come in, by name.", input),
		"stages": named("The stages, by name.", object{
			"type": "object", "required": []string{"type"}, "properties": object{"type": object{"enum": names}}, "allOf": cases,
		}),
		"outputs": object{
			"description": "The stages to publish: a list, or a mapping from names to stages.",
			"anyOf":       []any{settings.OneOrMore(settings.Text()).Schema(), settings.TableOf(settings.Text()).Schema()},
		},
	})
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "Pulsed pipeline"
	schema["required"] = append([]string{"version"}, sections...)
	text, _ := json.MarshalIndent(schema, "", " ") // It holds only maps, lists, text and finite numbers.
	return append(text, '\n')
}
