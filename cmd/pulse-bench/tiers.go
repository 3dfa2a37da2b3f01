package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
)

// otherTiers reads --kernels. It returns nil if this process's own tier is all that is asked for.
func otherTiers(list string) ([]string, error) {
	switch list {
	case "", kernels.Tier():
		return nil, nil
	case "all":
		return kernels.Tiers(), nil
	}
	tiers := strings.Split(list, ",")
	for _, tier := range tiers {
		if !slices.Contains(kernels.Tiers(), tier) {
			return nil, fault.New(fault.BadKernels, "--kernels names %q; this CPU has %s", tier, strings.Join(kernels.Tiers(), ", "))
		}
	}
	return tiers, nil
}

// sweepTiers runs this command again for each tier, since a process chooses its tier once.
func sweepTiers(ctx context.Context, tiers []string, warnings io.Writer, print func(report) error) error {
	self, err := os.Executable()
	if err != nil {
		return fault.Wrap(err, fault.BadKernels, "cannot run again for another tier; set PULSE_KERNELS instead")
	}
	args := os.Args[1:]
	flagsEnd := slices.Index(append(slices.Clone(args), "--"), "--")
	for _, tier := range tiers {
		child := exec.CommandContext(ctx, self, slices.Concat(args[:flagsEnd], []string{"--json", "--plot=", "--kernels", tier}, args[flagsEnd:])...)
		var messages bytes.Buffer
		child.Env, child.Stderr = append(os.Environ(), "PULSE_KERNELS="+tier), &messages
		output, failure := child.Output()
		for line := range bytes.Lines(output) {
			var r report
			if err := json.Unmarshal(line, &r); err != nil {
				return fault.Wrap(err, fault.Internal, "reading the result of tier %s", tier)
			}
			if err := print(r); err != nil {
				return err
			}
		}
		if failure != nil {
			return cmp.Or(ctx.Err(), childError(tier, messages.String(), failure))
		}
		_, _ = messages.WriteTo(warnings)
	}
	return nil
}

// childError turns a child's coded message back into an error.
func childError(tier, messages string, failure error) error {
	_, message, _ := strings.Cut(messages, "pulse-bench: ")
	code, text, _ := strings.Cut(message, ": ")
	if _, known := fault.Meanings()[fault.Code(code)]; known {
		return fault.New(fault.Code(code), "%s", strings.TrimSpace(text))
	}
	return fault.Wrap(failure, fault.Internal, "measuring tier %s: %s", tier, strings.TrimSpace(messages))
}
