package timestamp

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"time"
)

// A number keeps its whole part exact, which a float64 would not for nanoseconds.
type number struct {
	whole    int64
	fraction float64
}

func (n number) float() float64 { return float64(n.whole) + n.fraction }

func (n number) nanos(unit time.Duration) int64 {
	if size := n.float() * float64(unit); math.Abs(size) >= farthest {
		return int64(math.Copysign(farthest, size))
	}
	if n.fraction == 0 {
		return n.whole * int64(unit)
	}
	return n.whole*int64(unit) + int64(math.Round(n.fraction*float64(unit)))
}

func numberOf(value float64) number {
	whole, fraction := math.Modf(min(max(value, -farthest), farthest))
	return number{int64(whole), fraction}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func parseNumber(text []byte) (n number, ok bool) {
	i := 0
	for ; i < len(text) && isDigit(text[i]) && n.whole < farthest/10; i++ {
		n.whole = 10*n.whole + int64(text[i]-'0')
	}
	if i > 0 && i < len(text) && text[i] == '.' {
		n.fraction, i = fractionAt(text, i+1)
	}
	if i == len(text) {
		return n, i > 0
	}
	for i, c := range text {
		signed := (c == '-' || c == '+') && (i == 0 || text[i-1]|0x20 == 'e')
		if !isDigit(c) && !signed && c|0x20 != 'e' && c != '.' {
			return n, false
		}
	}
	if bytes.Count(text, []byte(".")) > 1 { // a date
		return n, false
	}
	value, err := strconv.ParseFloat(string(text), 64)
	return numberOf(value), err == nil
}

// fractionAt reads the digits after a decimal mark, and returns where they end.
func fractionAt(text []byte, i int) (fraction float64, end int) {
	digits, scale := 0.0, 1.0
	for ; i < len(text) && isDigit(text[i]); i++ {
		if scale < 1e15 {
			digits, scale = 10*digits+float64(text[i]-'0'), 10*scale
		}
	}
	return digits / scale, i
}

var units = [...]time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}

// UnixUnit returns the unit in which a number is a Unix time after 1998, or 0 if there is none.
func UnixUnit(value float64) time.Duration {
	for _, unit := range units {
		if nanos := value * float64(unit); 9e17 < nanos && nanos < 1e19 {
			return unit
		}
	}
	return 0
}

// LikelyUnit returns the unit in which a step of so many is near the period, or 0 if there is none.
func LikelyUnit(step float64, period time.Duration) time.Duration {
	for _, unit := range units {
		if ratio := math.Abs(step) * float64(unit) / float64(period); 0.25 <= ratio && ratio <= 4 {
			return unit
		}
	}
	return 0
}

// unitByDigits gives the unit of a Unix time from 2001 to 2096.
var unitByDigits = [...]time.Duration{10: time.Second, 13: time.Millisecond, 16: time.Microsecond, 19: time.Nanosecond}

// wholeUnixTime is a short cut for the commonest spelling, which gives what fromNumber would.
func (p *Parser) wholeUnixTime(text []byte) (nanos int64, ok bool) {
	const ones = 0x0101_0101_0101_0101
	if len(text) >= len(unitByDigits) || p.Days || p.Memory.Counting {
		return 0, false
	}
	unit := unitByDigits[len(text)]
	if unit == 0 || p.Unit != 0 && p.Unit != unit || text[0]-'1' > 2 {
		return 0, false
	}
	// The first eight digits are checked together, and joined into pairs, fours and one number.
	eight := binary.LittleEndian.Uint64(text)
	if ((eight+0x46*ones)|(eight-'0'*ones))&(0x80*ones) != 0 {
		return 0, false
	}
	eight -= '0' * ones
	eight = (10*eight + eight>>8) & 0x00FF_00FF_00FF_00FF
	eight = (100*eight + eight>>16) & 0x0000_FFFF_0000_FFFF
	whole := int64(uint32(10_000*eight + eight>>32))
	for _, c := range text[8:] {
		if c-'0' > 9 {
			return 0, false
		}
		whole = 10*whole + int64(c-'0')
	}
	return whole * int64(unit), true
}

func (p *Parser) fromNumber(n number) Time {
	const year1973, near = int64(1e17), 1e8
	value, m := n.float(), &p.Memory
	if p.Days {
		const day, daysTo1970 = 24 * time.Hour, 25569
		nanos := int64(time.Duration(number{n.whole - daysTo1970, n.fraction}.nanos(day)).Round(time.Millisecond))
		if p.Zone != nil {
			nanos = p.inZone(nanos)
		}
		return Time{Nanos: nanos, Dated: true}
	}
	// A Unix time in a finer unit than its name states would lie centuries ahead.
	if p.Unit > 0 && (value*float64(p.Unit) < farthest || UnixUnit(value) == 0) {
		nanos := n.nanos(p.Unit)
		return Time{Nanos: nanos, Dated: nanos >= year1973}
	}
	// A count of microseconds since a device started soon passes for a Unix time.
	countsOn := m.Counting && math.Abs(value-m.Latest) < near
	if unit := UnixUnit(value); unit > 0 && !countsOn {
		m.Counting = false
		return Time{Nanos: n.nanos(unit), Dated: true}
	}
	if !m.Counting {
		m.Counting, m.First, m.Unit = true, value, 0
	}
	m.Latest = value
	if m.Unit == 0 && value != m.First {
		m.Unit = p.unitOfStep(m.First, value)
	}
	return Time{Nanos: numberOf(value - m.First).nanos(m.Unit)}
}

// unitOfStep takes fractions for seconds, and numbers that rise by 1 for a count of the readings.
func (p *Parser) unitOfStep(from, to float64) time.Duration {
	switch unit := LikelyUnit(to-from, p.Period); {
	case p.Period == 0:
	case to-from == 1 && from == math.Trunc(from):
		return p.Period
	case unit > 0:
		return unit
	}
	return time.Second
}
