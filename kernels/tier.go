package kernels

import (
	"os"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
)

type tier struct {
	name string
	// lanes is the number of floats in a vector, and in a panel of the go tier.
	lanes int
	// denseUnroll is how many inputs the main loop of a dense tile takes at once.
	denseUnroll int
	// routines is nil in the go tier.
	*routines
}

var (
	goTier    = tier{name: "go", lanes: 8, denseUnroll: 1}
	available = append(vectorTiers(), goTier)

	active, errForced = choose(os.Getenv("PULSE_KERNELS"))
)

func choose(forced string) (tier, error) {
	if forced == "" {
		return available[0], nil
	}
	if i := slices.Index(Tiers(), forced); i >= 0 {
		return available[i], nil
	}
	return goTier, fault.New(fault.BadKernels, "PULSE_KERNELS is %q, which is not a tier that this CPU has; unset it, or use one of: %s",
		forced, fault.Alternatives(forced, Tiers()))
}

// Tier names the tier in use: "avx512", "avx2", "neon" or "go". It is the best that this CPU has,
// unless the environment variable PULSE_KERNELS names another when the program starts.
func Tier() string { return active.name }

// Tiers lists the tiers that this CPU has, best first.
func Tiers() []string {
	names := make([]string, len(available))
	for i, t := range available {
		names[i] = t.name
	}
	return names
}

// Err reports a PULSE_KERNELS that is not one of Tiers. The go tier is then in use.
func Err() error { return errForced }
