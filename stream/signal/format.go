// Package signal reads and writes signals: raw PCM, WAV, FLAC, CSV, JSON lines and NumPy arrays.
//
// Samples are float32, interleaved in frames of one sample per channel. Integer PCM is scaled so
// that full scale is ±1; values from CSV and NumPy files are taken as they are.
package signal

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

// The limits on every format and streamed file.
const (
	MaxChannels = 4096
	MinRate     = 1e-8
	MaxRate     = 100_000_000
)

// LowestSoundRate is a phone line's. A signal of unknown kind is taken for sound from this rate on.
const LowestSoundRate = 8000

const maxFormatLength = 128

// Encoding says how one sample is stored.
type Encoding string

// The encodings of raw PCM. MuLaw and ALaw are those of G.711.
const (
	U8    Encoding = "u8"
	S16LE Encoding = "s16le"
	S16BE Encoding = "s16be"
	S24LE Encoding = "s24le"
	S32LE Encoding = "s32le"
	F32LE Encoding = "f32le"
	MuLaw Encoding = "mulaw"
	ALaw  Encoding = "alaw"
)

// otherNames are what SoX, Asterisk and RTP call these. As a misspelling, "ulaw" is nearest to the wrong law.
var otherNames = map[Encoding]Encoding{"ulaw": MuLaw, "u-law": MuLaw, "mu-law": MuLaw, "pcmu": MuLaw, "a-law": ALaw, "pcma": ALaw, "l16": S16BE}

// Size returns the bytes in one sample, or 0 for an unknown encoding.
func (e Encoding) Size() int { return codecs[e].size }

// Format describes raw PCM. A Rate or Channels of 0 is unstated.
type Format struct {
	Encoding Encoding
	Rate     int
	Channels int
	// Per makes the rate a fraction: Rate frames in Per seconds. Zero means 1.
	Per int
}

// RateOf returns a format's Rate and Per as one value.
func RateOf(f Format) Rate { return NewRate(int64(f.Rate), int64(f.Per)) }

// WithRate returns the format at another rate.
func WithRate(f Format, rate Rate) Format {
	f.Rate, f.Per = rate.Count, rate.Per
	return f
}

// ParseFormat reads text such as "mulaw;rate=8000;channels=1". The rate and channels are optional,
// and "period=5m" may stand for the rate. Letter case, and spaces around each part, are ignored.
func ParseFormat(text string) (Format, error) {
	if len(text) > maxFormatLength {
		return Format{}, fault.New(fault.BadFormat, "the format is %d bytes long, and the limit is %d", len(text), maxFormatLength)
	}
	encoding, parameters, _ := strings.Cut(strings.ToLower(text), ";")
	format := Format{Encoding: Encoding(strings.TrimSpace(encoding))}
	format.Encoding = cmp.Or(otherNames[format.Encoding], format.Encoding)
	err := format.validate()
	for parameter := range strings.SplitSeq(parameters, ";") {
		if err == nil && strings.TrimSpace(parameter) != "" {
			err = format.set(parameter)
		}
	}
	if err != nil {
		return Format{}, fault.Wrap(err, fault.BadFormat, "format %q", text)
	}
	return format, nil
}

// String returns the text that ParseFormat reads.
func (f Format) String() string {
	text := string(f.Encoding)
	if f.Rate != 0 {
		text += ";rate=" + RateOf(f).String()
	}
	if f.Channels != 0 {
		text += ";channels=" + strconv.Itoa(f.Channels)
	}
	return text
}

func (f *Format) set(parameter string) error {
	key, value, _ := strings.Cut(parameter, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	switch key {
	case "rate":
		return f.setRate(ParseRate(value))
	case "period":
		return f.setRate(ParsePeriod(value))
	case "channels":
		return f.setChannels(value)
	}
	return fault.New(fault.BadFormat, "unknown parameter %q; use rate, period or channels", key)
}

func (f *Format) setRate(rate Rate, err error) error {
	if f.Rate != 0 {
		return fault.New(fault.BadFormat, "rate is given twice")
	}
	*f = WithRate(*f, rate)
	return err
}

func (f *Format) setChannels(value string) error {
	if f.Channels != 0 {
		return fault.New(fault.BadFormat, "channels is given twice")
	}
	number, err := strconv.Atoi(value)
	if err != nil || number < 1 || number > MaxChannels {
		return fault.New(fault.BadFormat, "channels is %q; use a whole number from 1 to %d", value, MaxChannels)
	}
	f.Channels = number
	return nil
}

func (f Format) validate() error {
	switch {
	case f.Encoding.Size() == 0 && f.Encoding != JSON:
		names := []string{string(JSON)}
		for encoding := range codecs {
			names = append(names, string(encoding))
		}
		return fault.New(fault.BadFormat, "unknown encoding %q; use one of %s", f.Encoding, fault.Alternatives(string(f.Encoding), names))
	case f.Rate < 0 || f.Per < 0 || RateOf(f).Hertz() > MaxRate:
		return fault.New(fault.BadFormat, "the rate is %d; use one above 0, up to %d", f.Rate, MaxRate)
	case f.Channels < 0 || f.Channels > MaxChannels:
		return fault.New(fault.BadFormat, "there are %d channels; use 1 to %d", f.Channels, MaxChannels)
	}
	return nil
}
