package decision

import (
	"slices"
	"strings"

	"github.com/pulsed/pulsed/pulse"
)

// durationKeys are the settings that are a length of time.
var durationKeys = []string{"min_duration", "min_silence", "padding", "refractory", "smoothing", "settle", "pause", "warm_up", "cool_off"}

// MeasuresSeconds reports whether any of a model's settings is a length of time other than 0.
func MeasuresSeconds(settings pulse.Settings) bool {
	for name, value := range settings {
		if key := name[strings.LastIndex(name, ".")+1:]; value != "0" && slices.Contains(durationKeys, key) {
			return true
		}
	}
	return false
}
