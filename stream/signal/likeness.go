package signal

import "slices"

// Expectation is what is known of an input when bytes come that might be text.
type Expectation int

const (
	// Anything is for the first bytes of an input that states no format.
	Anything Expectation = iota
	// MoreSamples is for its later ones, once those were samples.
	MoreSamples
	// StatedSamples is for an input that states an encoding.
	StatedSamples
)

// Verdict says how to take those bytes.
type Verdict int

const (
	// AsSamples says that they are not like JSON, or could be so by chance.
	AsSamples Verdict = iota
	// AsJSON says that the input is JSON, if they hold a reading.
	AsJSON
	// BareNumber could be either, and is refused.
	BareNumber
	// StrayJSON must not be read as samples, and is refused.
	StrayJSON
)

// Judge keeps JSON from being read as samples. It takes the data's Likeness.
func Judge(data []byte, likeness Likeness, expected Expectation) Verdict {
	const beyondChance = len(`{"rms":0.3}`)
	switch {
	case expected == Anything && likeness == JSONNumbers:
		return BareNumber
	case expected == Anything && likeness > AnyText:
		return AsJSON
	case likeness < BrokenJSON:
	case expected == MoreSamples && len(data) > len("{}"), len(data) >= beyondChance && !staysLevel(data):
		return StrayJSON
	}
	return AsSamples
}

// staysLevel reports whether bytes lie close together, as those of a steady signal of 8 bits do. At 91 that is "[[[[".
func staysLevel(data []byte) bool {
	const noise = 15
	return slices.Max(data)-slices.Min(data) <= noise
}
