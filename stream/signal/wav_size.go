package signal

import (
	"bytes"
	"errors"
	"io"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
)

// riffRest returns the bytes that are left of the file, if its header is right.
func (h *wavHeader) riffRest(s *source) int64 {
	return h.start + chunkHeaderSize + int64(h.riffSize) - s.offset()
}

// dataSize returns the real size of the data that s has reached, or -1 if it runs to the end.
func (h *wavHeader) dataSize(s *source, declared uint32) int64 {
	size, rest := int64(declared), s.size-s.offset()
	riffRest := h.riffRest(s)
	switch {
	case h.ds64 != nil && declared == math.MaxUint32:
		size = int64(le.Uint64(h.ds64[8:]))
		if size <= 0 || size == math.MaxInt64 {
			return -1
		}
	case declared == 0:
		if isPlaceholder(h.riffSize) || !h.chunkFollows(s, riffRest) {
			return -1
		}
	case isPlaceholder(declared):
		// Only a file that ends just where its header says can truly have such a size.
		if s.size < 0 || riffRest != rest || size > rest {
			return -1
		}
	case rest > size:
		// Writers that know no RF64 let the size wrap around.
		size += (rest - size) >> 32 << 32
	}
	return size
}

// isPlaceholder recognises what piped writers declare, less a header and rounded to whole frames.
func isPlaceholder(size uint32) bool {
	const slack = 128 << 10
	for _, round := range [...]int64{2e9, 1 << 31, 4e9, 1 << 32} {
		if distance := int64(size) - round; -slack <= distance && distance <= slack {
			return true
		}
	}
	return false
}

// chunkFollows reports whether the next bytes could start a chunk that fits in so much room.
func (h *wavHeader) chunkFollows(s *source, room int64) bool {
	if room < chunkHeaderSize {
		return false
	}
	next, err := s.Peek(chunkHeaderSize)
	return err == nil && int64(h.order.Uint32(next[4:]))+chunkHeaderSize <= room &&
		!bytes.ContainsFunc(next[:4], func(c rune) bool { return c < ' ' || c > '~' })
}

// skipMetadata passes from the last frame to a file that is joined on, or else returns io.EOF.
// Anything but metadata may be samples that the header leaves out, or junk, and so is refused.
func (h *wavHeader) skipMetadata(s *source) error {
	// Taggers append chunks without correcting the file's size.
	const largestAppended = 16 << 20
	if err := s.skip(max(h.size, 0) % h.frameSize()); err != nil {
		return err
	}
	for end, padded := s.offset(), h.size > 0 && h.size%2 == 1; ; {
		before := s.offset()
		next, _ := s.Peek(signatureSize)
		switch {
		case isWAVStart(next):
			return nil
		case !bytes.HasPrefix(next, []byte("data")) && h.chunkFollows(s, max(h.riffRest(s), largestAppended)):
			next, _ = s.Peek(markerSize)
			size, known := int64(h.order.Uint32(next[4:])), mayBeMarker(next)
			err := s.skip(chunkHeaderSize + size)
			if errors.Is(err, io.EOF) && !known {
				return h.unexplained(end)
			} else if err != nil {
				return err
			}
			padded = size%2 == 1
			continue
		}
		if err := s.skipTags(); errors.Is(err, fault.FileTruncated) {
			return h.unexplained(end)
		} else if err != nil {
			return err
		}
		// Writers leave out the byte that pads an odd size, or give it any value.
		if s.offset() == before && !padded {
			return h.unexplained(end)
		} else if s.offset() == before {
			_, _ = s.Discard(1)
		}
		padded = false
	}
}

func (h *wavHeader) unexplained(end int64) error {
	return fault.New(fault.FileAmbiguous, "its samples should end at byte %d, but what follows is not metadata, so the size in its header seems stale; "+
		"if the rest is sound, repair the file with: sox --ignore-length IN.wav OUT.wav; if it is junk, leave out that flag", end)
}
