// Command pulse runs, checks and serves streaming models.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/cli"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "pulse",
		Short: "Run models on signals as they arrive",
		Long: `Pulse runs models on signals as they arrive, with exactly the output of the whole sequence.

MODEL is a built-in pipeline's name, a pipeline file, an .onnx or .tflite file,
a speech recogniser's folder, a URL, or an hf:// reference.
Start with "pulse demo".`,
	}
	root.AddCommand(
		demoCommand(),
		runCommand(),
		verifyCommand(),
		inspectCommand(),
		serveCommand(),
		pubCommand(),
		subCommand(),
		initCommand(),
		checkCommand(),
		modelsCommand(),
	)
	return root
}
