package fault

// The codes of the commands.
var (
	Usage       = define("config.usage", "The command line has an unknown command or flag, or the wrong arguments.")
	Interrupted = define("running.interrupted", "A signal stopped the command before it had finished.")
)
