package fault

import "maps"

var meanings = map[Code]string{}

func define(code Code, meaning string) Code {
	if _, taken := meanings[code]; taken {
		panic("fault: code defined twice: " + code)
	}
	meanings[code] = meaning
	return code
}

// Meanings returns every code, with the sentence that documents it.
func Meanings() map[Code]string { return maps.Clone(meanings) }

// The codes of the engine. A code's phase is one of lookup, import, typing, pulsing, planning,
// config, input, running, transport and saving.
var (
	ModelNotFound = define("lookup.not_found", "No model, pipeline or file has this name.")

	Unreadable    = define("import.unreadable", "The model's file, or its external data, cannot be read.")
	NotModel      = define("import.not_a_model", "The file is empty, cut short, or not an ONNX or TFLite model.")
	Malformed     = define("import.malformed", "The model breaks the specification of its format.")
	Unsupported   = define("import.unsupported", "The model uses operators, modes, types or an opset that are not supported.")
	ModelTooLarge = define("import.too_large", "The model is past a limit on file size, node count or nesting.")
	NeedsAxis     = define("import.time_axis", "An input's time axis is missing or ambiguous; name it with `--axis`.")
	NeedsSize     = define("import.symbolic_size", "An input has a symbolic size that is neither time nor a batch; give it with `--shape`.")
	NeedsCarry    = define("import.state_pairs", "A step model's state pairs are missing or do not fit; name them with `--carry`.")

	BadShape       = define("typing.shape", "A node's inputs have shapes that it cannot take.")
	BadType        = define("typing.type", "A node's inputs have element types that it cannot take.")
	BadGraph       = define("typing.graph", "The graph is wired wrongly, or a source has no full fact.")
	NotConstant    = define("typing.not_constant", "A shape, axis or condition depends on the signal's values.")
	TensorTooLarge = define("typing.too_large", "A tensor, or the memory for folding constants, is past its limit.")

	Unbounded = define("pulsing.unbounded", "A node needs unbounded look-ahead or history; run the model in window mode.")
	NoRule    = define("pulsing.unsupported", "A node uses time in a way that has no streaming rule; run the model in window mode.")

	PlanTooLarge = define("planning.too_large", "One stream's state, or one pulse's scratch memory, is past its limit.")

	BadOption   = define("config.invalid", "A flag or option has a value that cannot be used.")
	UnknownName = define("config.unknown_name", "No port, stage or operator has this name.")
	Duplicate   = define("config.duplicate", "The name is already taken.")
	BadKernels  = define("config.kernels", "`PULSE_KERNELS` names a tier that is unknown, or that this CPU lacks.")

	InputShape    = define("input.shape", "The input's shape or element type does not fit the model.")
	InputLength   = define("input.length", "The input ended too early for the model, or at a length that the model cannot take.")
	InputAhead    = define("input.ahead", "One input of a stream is too far ahead of another.")
	BadSnapshot   = define("input.snapshot_damaged", "The snapshot is damaged, or has a later format version.")
	OtherSnapshot = define("input.snapshot_mismatch", "The snapshot was taken from another model.")

	Ended    = define("running.ended", "The stream was flushed; reset it before writing again.")
	BadValue = define("running.value", "An operator met a value that it cannot take, such as an index out of range.")
	Mismatch = define("running.mismatch", "Streamed output differs from the whole-sequence output.")
	Internal = define("running.internal", "A bug in Pulsed, or a panic in a custom operator.")

	CannotSave = define("saving.failed", "An output file cannot be written.")
)
