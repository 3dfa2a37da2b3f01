//go:build amd64 || arm64

package kernels

import "unsafe"

// call runs a routine. Unlike a call through a func value, it lets the job stay on the stack.
//
//go:noescape
func call(code routine, job unsafe.Pointer)
