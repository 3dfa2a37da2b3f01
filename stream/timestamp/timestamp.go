// Package timestamp reads the times that loggers and devices write, in CSV, JSON and headers alike.
//
// It is an inner package: its names may change in any release.
package timestamp

import (
	"bytes"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
)

// farthest bounds every time, to 146 years either side of 1970, so that the distance between two cannot overflow.
const farthest = 1<<62 - 1<<50

const maxText = 96

// Time is the time of a reading. The zero Time is that of one which states none.
type Time struct {
	// Nanos counts from 1970 in UTC if the time is Dated, and otherwise from any origin.
	Nanos         int64
	Stated, Dated bool
}

// Of returns t as a Time. The zero time states none.
func Of(t time.Time) Time {
	if t.IsZero() {
		return Time{}
	}
	return Time{Nanos: nanosOf(t.Unix(), int64(t.Nanosecond())), Stated: true, Dated: true}
}

// UTC returns the zero time unless t is Dated.
func (t Time) UTC() time.Time {
	if !t.Dated {
		return time.Time{}
	}
	return time.Unix(0, t.Nanos).UTC()
}

// String gives RFC 3339, or else seconds.
func (t Time) String() string {
	if t.Dated {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return time.Duration(t.Nanos).String()
}

func nanosOf(seconds, nanos int64) int64 {
	const most = farthest / int64(time.Second)
	return min(max(seconds, -most), most)*int64(time.Second) + nanos
}

// Order says how a date such as 01/02/2026 is read.
type Order uint8

// The orders. With EitherOrder, a date that is in doubt is refused. NoDate reads the time of day alone.
const (
	EitherOrder Order = iota
	DayFirst
	MonthFirst
	NoDate
	YearFirst
)

// Options say what times cannot say for themselves. The zero value suits most.
type Options struct {
	// Unit is that of a time which is a number. By default a Unix time shows it by its size.
	Unit time.Duration
	// Days says that a number counts days from 1900, as a spreadsheet's does.
	Days bool
	// Period is the likely distance between readings. It shows the unit of small whole numbers.
	Period time.Duration
	// Zone is that of a date with no offset. The default is UTC.
	Zone  *time.Location
	Order Order
}

// Memory is what a parser has learnt from earlier times. A converter's snapshot holds it.
type Memory struct {
	// Last is the latest result, and Step its distance from the one before.
	Last, Step int64
	Seen       bool
	Order      Order
	// Counting says that the times are small numbers of no stated unit. First is the first of them, Latest
	// the latest, and Unit their unit once two have shown it.
	Counting      bool
	First, Latest float64
	Unit          time.Duration
}

// Parser reads the times of one stream or file, in the order in which they come.
type Parser struct {
	Options
	Memory Memory
	minute minute
}

// Parse reads a date, a time of day, both, or a number, which "12.5s" states in seconds. It allocates only for an error.
func (p *Parser) Parse(text []byte) (t Time, _ error) {
	t.Nanos, t.Dated = p.wholeUnixTime(text)
	if !t.Dated {
		t.Nanos, t.Dated = p.minute.read(text)
	}
	if !t.Dated {
		var cause string
		if t, cause = p.read(bytes.TrimSpace(text)); cause != "" {
			return Time{}, fault.New(fault.BadTime, "%.40q %s", string(text), cause)
		}
	}
	if m := &p.Memory; m.Seen && t.Nanos != m.Last {
		m.Step = t.Nanos - m.Last
	}
	p.Memory.Last, p.Memory.Seen, t.Stated = t.Nanos, true, true
	return t, nil
}

// read returns the cause of a refusal, or "".
func (p *Parser) read(text []byte) (t Time, cause string) {
	if value, numeric := parseNumber(text); numeric && !isCompact(text) {
		return p.fromNumber(value), ""
	}
	if digits, inSeconds := bytes.CutSuffix(text, []byte("s")); inSeconds {
		if value, numeric := parseNumber(bytes.TrimSpace(digits)); numeric {
			return Time{Nanos: value.nanos(time.Second)}, ""
		}
	}
	if len(text) > maxText {
		return t, notTime
	}
	if t, cause = p.fromText(text); t.Dated {
		p.noteMinute(text, t.Nanos)
	}
	return t, cause
}

const (
	notTime     = "is not a time; use RFC 3339, as in 2026-01-05T08:20:00Z, or a Unix time"
	dayOrMonth  = "may have its day or its month first; write the year first, or give the input's date_order"
	dayOrYear   = "may have its day or its year first; write the year in full, or give the input's date_order"
	unknownZone = "has a time zone that is unknown or has several meanings; write its offset, or give the input's time_zone"
)
