package signal

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

const (
	wavPCM        = 1
	wavFloat      = 3
	wavALaw       = 6
	wavMuLaw      = 7
	wavExtensible = 0xFFFE

	chunkHeaderSize = 8
	ds64Size        = 28
	maxWAVChunks    = 1024
)

var le = binary.LittleEndian

// wavCodecs is keyed by format tag and bytes per sample.
var wavCodecs = map[[2]int]codec{
	{wavPCM, 1}: codecs[U8], {wavPCM, 2}: codecs[S16LE], {wavPCM, 3}: codecs[S24LE], {wavPCM, 4}: codecs[S32LE],
	{wavALaw, 1}: codecs[ALaw], {wavMuLaw, 1}: codecs[MuLaw], {wavFloat, 4}: codecs[F32LE],
	{wavFloat, 8}: element{class: 'f', size: 8, order: le}.codec(),
}

type wavHeader struct {
	codec    codec
	riffSize uint32
	ds64     []byte
}

func (r *Reader) startWAV() error {
	start, _ := r.source.Peek(signatureSize)
	if kindBySignature(start) != WAV || !slices.Contains([]string{"RIFF", "RF64", "BW64"}, string(start[:4])) {
		return fault.New(fault.FileMalformed, "it is not a RIFF or RF64 WAV file: it starts with %q", start)
	}
	header := wavHeader{riffSize: le.Uint32(start[4:])}
	err := r.source.skip(signatureSize)
	for chunks := 0; err == nil && r.next == nil; chunks++ {
		if chunks == maxWAVChunks {
			return fault.New(fault.FileMalformed, "none of its first %d chunks is a data chunk", maxWAVChunks)
		}
		err = r.readWAVChunk(&header)
	}
	return cutShort(err, "before its samples begin")
}

func (r *Reader) readWAVChunk(header *wavHeader) error {
	var start [chunkHeaderSize]byte
	if _, err := io.ReadFull(r.source, start[:]); err != nil {
		return err
	}
	id, size := string(start[:4]), int64(le.Uint32(start[4:]))
	if id == "data" {
		return r.startWAVData(header, uint32(size))
	}
	const longestBodyUsed = 40
	body := make([]byte, min(size, longestBodyUsed))
	_, err := io.ReadFull(r.source, body)
	if err == nil && id == "fmt " {
		header.codec, err = r.parseWAVFormat(body)
	}
	if err != nil {
		return err
	}
	if id == "ds64" && len(body) >= 16 {
		header.ds64 = body
	}
	return r.source.skip(size + size%2 - int64(len(body)))
}

func (r *Reader) parseWAVFormat(body []byte) (codec, error) {
	if len(body) < 16 || le.Uint16(body) == wavExtensible && len(body) < 40 {
		return codec{}, fault.New(fault.FileMalformed, "its fmt chunk has only %d bytes", len(body))
	}
	tag, rate := int(le.Uint16(body)), le.Uint32(body[4:])
	frameSize, bits := int(le.Uint16(body[12:])), int(le.Uint16(body[14:]))
	if tag == wavExtensible {
		tag = int(le.Uint16(body[24:]))
	}
	if err := r.setChannels(int64(le.Uint16(body[2:]))); err != nil {
		return codec{}, err
	}
	c, known := wavCodecs[[2]int{tag, (bits + 7) / 8}]
	switch {
	case !known:
		return codec{}, fault.New(fault.FileMalformed, "WAV encoding %#04x with %d bits is not supported; "+
			"convert it to integer PCM, float, mu-law or A-law", tag, bits)
	case frameSize != c.size*r.Channels:
		return codec{}, fault.New(fault.FileMalformed, "it declares frames of %d bytes, but %d channels of %d bits", frameSize, r.Channels, bits)
	case rate < 1 || rate > MaxRate:
		return codec{}, fault.New(fault.FileMalformed, "its rate is %d, and not from 1 to %d", rate, MaxRate)
	}
	r.Rate = float64(rate)
	return c, nil
}

func (r *Reader) startWAVData(header *wavHeader, declared uint32) error {
	if header.codec.size == 0 {
		return fault.New(fault.FileMalformed, "it has no fmt chunk before its samples")
	}
	if size := header.dataSize(r.source, declared); size >= 0 {
		frameSize := int64(header.codec.size * r.Channels)
		r.Frames = size / frameSize
		if size%frameSize != 0 {
			r.warn("the last %d bytes of its data are not a whole frame, and are left out", size%frameSize)
		}
	}
	r.readFrames(header.codec)
	return nil
}

// dataSize returns the real size of the data that s has reached, or -1 if it runs to the end.
func (h *wavHeader) dataSize(s *source, declared uint32) int64 {
	size, rest := int64(declared), s.size-s.offset()
	riffRest := int64(h.riffSize) + chunkHeaderSize - s.offset()
	switch {
	case h.ds64 != nil && declared == math.MaxUint32:
		if size = int64(le.Uint64(h.ds64[8:])); size <= 0 || size == math.MaxInt64 {
			return -1
		}
	case declared == 0:
		if isPlaceholder(h.riffSize) || !chunkFollows(s, riffRest) {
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

// chunkFollows tells an empty file with metadata from one whose header was never completed.
func chunkFollows(s *source, room int64) bool {
	if room < chunkHeaderSize {
		return false
	}
	next, err := s.Peek(chunkHeaderSize)
	return err == nil && int64(le.Uint32(next[4:]))+chunkHeaderSize <= room &&
		!strings.ContainsFunc(string(next[:4]), func(c rune) bool { return c < ' ' || c > '~' })
}
