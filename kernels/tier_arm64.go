package kernels

// Go requires NEON of every arm64 CPU, so there is nothing to detect.
func vectorTiers() []tier {
	return []tier{{name: "neon", lanes: 4, denseUnroll: 4, routines: neonRoutines()}}
}
