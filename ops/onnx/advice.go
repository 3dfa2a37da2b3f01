package onnx

import (
	"regexp"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

var quantised = regexp.MustCompile(`(?i)quantize|QLinear|Integer|NBits`)

var hardwareLayout = regexp.MustCompile(`(?i)nchwc|nhwc`)

// adviceFor returns a remark on an operator that is not among the known ones, or "" if none would help.
func adviceFor(name string, known []string) string {
	switch {
	case hardwareLayout.MatchString(name):
		return " (onnxruntime laid it out for one kind of processor; save the model at ORT_ENABLE_EXTENDED or below, not at ORT_ENABLE_ALL)"
	case quantised.MatchString(name):
		return " (use the model from before it was quantised, or quantise that to 8 bits)"
	case strings.HasPrefix(name, "com.microsoft"):
		return " (use the model from before onnxruntime optimised it, or from its basic level)"
	}
	// ONNX's own names are often two letters apart, and mean something else.
	if meant := fault.Misspelt(name, known); meant != "" && fault.EditDistance(name, meant) <= 1 {
		return " (it may be a slip for " + meant + ")"
	}
	return ""
}
