// Package cli holds what the commands share: the flags that load a model, and the way they end.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/secret"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
)

// The exit statuses of a failure.
const (
	ExitFailure     = 1
	ExitUsage       = 2
	ExitInterrupted = 130
)

// signalEcho is how soon a second signal is only the first one again. Programs such as timeout and sudo
// signal both their child and its process group.
const signalEcho = 500 * time.Millisecond

// Main runs root and exits. SIGINT, SIGTERM or SIGHUP ends the command's context. A second SIGINT or
// SIGTERM ends the process; a second SIGHUP does not, since a terminal that closes may send two.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(signalEcho, stop) })
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it.
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	os.Exit(Execute(ctx, root))
}

// SurviveClosedPipes makes a write to a closed standard output or error fail like any other. By
// default it kills the process, which suits only a command with nothing to save or clean up.
func SurviveClosedPipes() { signal.Ignore(syscall.SIGPIPE) }

// Execute runs root, prints a failure as one coded message, and returns the exit status. It gives
// root the flags --verbose and --version.
func Execute(ctx context.Context, root *cobra.Command) int {
	root.PersistentFlags().Bool("verbose", false, "show the chain of causes of a failure")
	root.Version, root.SilenceErrors, root.SilenceUsage = Version(), true, true
	started := false
	guard(root, &started)

	command, err := execute(ctx, root)
	if err == nil {
		return 0
	}
	status := ExitFailure
	switch failed, _ := errors.AsType[*fs.PathError](err); {
	case failed != nil && failed.Op == "write" && fault.CodeOf(err, "") == "":
		err = fault.Wrap(err, fault.CannotSave, "cannot print the result")
	case errors.Is(err, fault.Interrupted):
		status = ExitInterrupted
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err, status = fault.New(fault.Interrupted, "stopped by a signal"), ExitInterrupted
	case !started && fault.CodeOf(err, fault.Usage) == fault.Usage:
		err, status = fault.New(fault.Usage, "%s\nusage: %s; see %s --help", strings.TrimSpace(fault.Text(err)), command.UseLine(), command.CommandPath()), ExitUsage
	}
	fmt.Fprint(root.ErrOrStderr(), Describe(root, err))
	return status
}

// Describe returns a failure as one coded message, for a command that Execute runs.
func Describe(root *cobra.Command, err error) string {
	verbose, _ := root.PersistentFlags().GetBool("verbose")
	message := fmt.Sprintf("%s: %s: %s\n", root.Name(), fault.CodeOf(err, fault.Internal), fault.Text(err))
	if verbose {
		message += causes(err)
	}
	// A URL given in the wrong place may be quoted by any message, those of libraries too.
	message = secret.Hide(message, os.Args[1:])
	if !verbose {
		message = abridge(message)
	}
	return message
}

func execute(ctx context.Context, root *cobra.Command) (command *cobra.Command, err error) {
	defer fault.Recover(&err)
	if err := kernels.Err(); err != nil {
		return root, err
	}
	return root.ExecuteContextC(ctx)
}

// guard notes when a command starts, since any failure before then is one of usage. It also makes
// a group refuse an unknown subcommand, where cobra would print help and succeed.
func guard(command *cobra.Command, started *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			*started = true
			return run(c, args)
		}
	} else if !command.Runnable() && command.HasParent() {
		command.RunE = helpOrUnknown
	}
	for _, child := range command.Commands() {
		guard(child, started)
	}
}

func helpOrUnknown(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return group.Help()
	}
	var names []string
	for _, child := range group.Commands() {
		names = append(names, child.Name())
	}
	return fault.New(fault.Usage, "unknown command %q; there are: %s", args[0], fault.Alternatives(args[0], names))
}

func causes(err error) string {
	var text strings.Builder
	for cause := errors.Unwrap(err); cause != nil; cause = errors.Unwrap(cause) {
		fmt.Fprintf(&text, "  caused by: %s\n", fault.Text(cause))
	}
	return text.String()
}

// Version describes the build, and the kernel tier in use.
func Version() string {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	return fmt.Sprintf("%s, %s %s/%s, kernels %s", version, runtime.Version(), runtime.GOOS, runtime.GOARCH, kernels.Tier())
}
