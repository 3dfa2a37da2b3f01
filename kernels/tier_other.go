//go:build !amd64 && !arm64

package kernels

import "unsafe"

func vectorTiers() []tier { return nil }

func call(routine, unsafe.Pointer) { panic("kernels: this architecture has no assembly") }
