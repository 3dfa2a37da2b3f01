package kernels

import "github.com/klauspost/cpuid/v2"

func vectorTiers() (tiers []tier) {
	if cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL, cpuid.AVX2, cpuid.FMA3) {
		tiers = append(tiers, tier{name: "avx512", lanes: 16, denseUnroll: 2, dot: cpuid.CPU.Supports(cpuid.AVX512VNNI), routines: avx512Routines()})
	}
	if cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3) {
		tiers = append(tiers, tier{name: "avx2", lanes: 8, denseUnroll: 2, dot: cpuid.CPU.Supports(cpuid.AVXVNNI), routines: avx2Routines()})
	}
	return tiers
}
