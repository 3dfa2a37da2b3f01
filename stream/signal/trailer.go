package signal

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	// maxPadding is more than a writer adds to fill a disk sector.
	maxPadding = 4096

	id3v1Size     = 128
	id3HeaderSize = 10
	apeHeaderSize = 32
)

// skipTags passes what taggers and writers put around an audio file: ID3 and APE tags, and padding.
// It returns io.EOF if the input ends there.
func (s *source) skipTags() error {
	for {
		next, err := s.Peek(apeHeaderSize)
		if len(next) == 0 || err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		size := tagSize(next)
		if size == 0 && s.padding < maxPadding && bytes.ContainsAny(next[:1], "\x00\r\n") {
			size = 1
			s.padding++
		}
		if size == 0 {
			return nil
		}
		if err := s.skip(size); err != nil {
			return cutShort(err, "within a tag")
		}
	}
}

// tagSize returns the bytes in the tag that data starts with, or 0 if it starts with none.
func tagSize(data []byte) int64 {
	const id3HasFooter, apeIsHeader = 0x10, 1 << 29
	switch {
	case bytes.HasPrefix(data, []byte("TAG")):
		return id3v1Size
	case len(data) >= id3HeaderSize && string(data[:3]) == "ID3" && 2 <= data[3] && data[3] <= 4:
		size := id3HeaderSize + (int64(data[6])<<21 | int64(data[7])<<14 | int64(data[8])<<7 | int64(data[9]))
		if data[5]&id3HasFooter != 0 {
			size += id3HeaderSize
		}
		return size
	case len(data) >= apeHeaderSize && string(data[:8]) == "APETAGEX" && le.Uint32(data[20:])&apeIsHeader != 0:
		return apeHeaderSize + int64(le.Uint32(data[12:]))
	}
	return 0
}

const markerSize = 12

// wavMarkers begin what may follow samples whose size is not declared: metadata, or another file.
// A ? is any byte. Each fixes so many bits that samples do not spell it by chance.
var wavMarkers = []string{
	"RIFF????WAVE", "RIFX????WAVE", "RF64????WAVE", "BW64????WAVE",
	"LIST????INFO", "LIST????adtl", "id3 ????ID3?", "ID3 ????ID3?",
}

var opensMarker = func() (opens [256]bool) {
	for _, marker := range wavMarkers {
		opens[marker[0]] = true
	}
	return opens
}()

// mayBeMarker reports whether data agrees with a marker as far as both go.
func mayBeMarker(data []byte) bool {
	return slices.ContainsFunc(wavMarkers, func(marker string) bool {
		for i, b := range data[:min(len(data), markerSize)] {
			if marker[i] != '?' && marker[i] != b {
				return false
			}
		}
		return true
	})
}

// beforeMarker returns how many of the next most bytes, which are buffered, are sure to be samples.
// It waits for more input only if it cannot otherwise vouch for the first least.
func (s *source) beforeMarker(least, most int) int {
	for {
		data, _ := s.Peek(s.Buffered())
		at := 0
		for at < most && (!opensMarker[data[at]] || !mayBeMarker(data[at:])) {
			at++
		}
		if at >= least || at+markerSize <= len(data) {
			return at
		}
		if _, err := s.Peek(len(data) + 1); err != nil {
			return least
		}
	}
}
