package fault

// The codes of pipeline files.
var (
	PipelineSyntax   = define("config.syntax", "A pipeline file, or the value of an override, is not well-formed YAML.")
	BadPipeline      = define("config.pipeline", "A pipeline has faults; the message lists each with its line and column.")
	PipelineTooLarge = define("config.too_large", "A pipeline file is past a limit on size, values, nesting or stages.")
)
