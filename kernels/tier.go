package kernels

import (
	"os"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

type tier struct {
	name string
	// lanes is the number of floats in a vector, and in a panel of the go tier.
	lanes int
	// denseUnroll is how many inputs the main loop of a dense tile takes at once.
	denseUnroll int
	// dot says that 8-bit products use VNNI, or ARM's dot-product instructions.
	dot bool
	// routines is nil in the go tier.
	*routines
}

var (
	goTier    = tier{name: "go", lanes: 8, denseUnroll: 1}
	available = append(vectorTiers(), goTier)

	active, errForced = choose(os.Getenv("PULSE_KERNELS"))
)

// noDot ends the name of a tier that must not use dot-product instructions.
const noDot = "-nodot"

func choose(forced string) (tier, error) {
	if forced == "" {
		return available[0], nil
	}
	name, withoutDot := strings.CutSuffix(forced, noDot)
	if i := slices.Index(Tiers(), name); i >= 0 {
		chosen := available[i]
		chosen.dot = chosen.dot && !withoutDot
		return chosen, nil
	}
	return goTier, fault.New(fault.BadKernels, "PULSE_KERNELS is %q, which is not a tier that this CPU has; unset it, or use one of: %s",
		forced, fault.Alternatives(forced, Tiers()))
}

// Tier names the tier in use: "avx512", "avx2", "neon" or "go". It is the best that this CPU has,
// unless the environment variable PULSE_KERNELS names another when the program starts.
func Tier() string { return active.name }

// IntTier is Tier for 8-bit products. It ends in "-dot" if they use VNNI or ARM's dot-product
// instructions, which a PULSE_KERNELS such as "avx2-nodot" rules out.
func IntTier() string {
	if active.dot {
		return active.name + "-dot"
	}
	return active.name
}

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
