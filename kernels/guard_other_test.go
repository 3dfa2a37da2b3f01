//go:build !unix

package kernels

var guarded = fenced
