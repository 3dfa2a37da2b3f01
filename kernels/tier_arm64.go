package kernels

import "github.com/klauspost/cpuid/v2"

// Go requires NEON of every arm64 CPU.
func vectorTiers() []tier {
	return []tier{{name: "neon", lanes: 4, denseUnroll: 4, dot: cpuid.CPU.Supports(cpuid.ASIMDDP), routines: neonRoutines()}}
}
