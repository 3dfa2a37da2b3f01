package signal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"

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

// A wavHeader is what precedes the samples of one file.
type wavHeader struct {
	order binary.ByteOrder
	// start is the file's place in the input.
	start    int64
	riffSize uint32
	ds64     []byte
	codec    codec
	rate     float64
	channels int
	// size is the real size of the samples, or -1 if they run to the end.
	size int64
}

func (h *wavHeader) frameSize() int64 { return int64(h.codec.size * h.channels) }

func (h *wavHeader) frames() int64 {
	if h.size < 0 {
		return -1
	}
	return h.size / h.frameSize()
}

// wavFiles reads one WAV file, or several that were joined.
type wavFiles struct {
	reader  *Reader
	header  *wavHeader
	samples func(dst []float32) (int, error)
}

func (r *Reader) startWAV() error {
	header, err := readWAVHeader(r.source)
	if err != nil {
		return err
	}
	r.Rate, r.Channels, r.Frames = header.rate, header.channels, header.frames()
	w := &wavFiles{reader: r}
	w.begin(header)
	r.next = w.read
	return nil
}

func (w *wavFiles) begin(h *wavHeader) {
	w.header, w.samples = h, w.reader.frameReader(h.codec, h.frames())
	if h.size > 0 && h.size%h.frameSize() != 0 {
		w.reader.warn("the last %d bytes of its data are not a whole frame, and are left out", h.size%h.frameSize())
	}
}

func (w *wavFiles) read(dst []float32) (int, error) {
	n, err := w.samples(dst)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if err := w.header.skipMetadata(w.reader.source); err != nil {
		return 0, err
	}
	next, err := readWAVHeader(w.reader.source)
	if err != nil {
		return 0, err
	}
	w.begin(next)
	return 0, w.reader.join(next.rate, next.channels, next.frames())
}

func isWAVStart(start []byte) bool {
	return kindBySignature(start) == WAV && slices.Contains([]string{"RIFF", "RIFX", "RF64", "BW64"}, string(start[:4]))
}

func readWAVHeader(s *source) (*wavHeader, error) {
	start, _ := s.Peek(signatureSize)
	if !isWAVStart(start) {
		return nil, fault.New(fault.FileMalformed, "it is not a RIFF, RIFX or RF64 WAV file: it starts with %q", start)
	}
	h := &wavHeader{order: le}
	if string(start[:4]) == "RIFX" {
		h.order = binary.BigEndian
	}
	h.riffSize, h.start = h.order.Uint32(start[4:]), s.offset()
	err := s.skip(signatureSize)
	for chunks, atSamples := 0, false; err == nil && !atSamples; chunks++ {
		if chunks == maxWAVChunks {
			return nil, fault.New(fault.FileMalformed, "none of its first %d chunks is a data chunk", maxWAVChunks)
		}
		atSamples, err = h.readChunk(s)
	}
	return h, cutShort(err, "before its samples begin")
}

func (h *wavHeader) readChunk(s *source) (atSamples bool, _ error) {
	var start [chunkHeaderSize]byte
	if _, err := io.ReadFull(s, start[:]); err != nil {
		return false, err
	}
	id, size := string(start[:4]), int64(h.order.Uint32(start[4:]))
	if id == "data" {
		if h.codec.size == 0 {
			return false, fault.New(fault.FileMalformed, "it has no fmt chunk before its samples")
		}
		h.size = h.dataSize(s, uint32(size))
		return true, nil
	}
	const longestBodyUsed = 40
	body := make([]byte, min(size, longestBodyUsed))
	_, err := io.ReadFull(s, body)
	if err == nil && id == "fmt " {
		err = h.parseFormat(body)
	}
	if err != nil {
		return false, err
	}
	if id == "ds64" && len(body) >= 16 {
		h.ds64 = body
	}
	return false, s.skip(size + size%2 - int64(len(body)))
}

func (h *wavHeader) parseFormat(body []byte) error {
	field := func(at int) int { return int(h.order.Uint16(body[at:])) }
	if len(body) < 16 || field(0) == wavExtensible && len(body) < 40 {
		return fault.New(fault.FileMalformed, "its fmt chunk has only %d bytes", len(body))
	}
	tag, channels, rate, frameSize, bits := field(0), field(2), h.order.Uint32(body[4:]), field(12), field(14)
	if tag == wavExtensible {
		tag = cmp.Or(field(24), field(26)) // Big-endian writers swap either two or four bytes of it.
	}
	if err := checkChannels(int64(channels)); err != nil {
		return err
	}
	c, known := wavCodecs[[2]int{tag, (bits + 7) / 8}]
	switch {
	case !known:
		return fault.New(fault.FileMalformed, "WAV encoding %#04x with %d bits is not supported; "+
			"convert it to integer PCM, float, mu-law or A-law", tag, bits)
	case frameSize != c.size*channels:
		return fault.New(fault.FileMalformed, "it declares frames of %d bytes, but %d channels of %d bits", frameSize, channels, bits)
	case rate < 1 || rate > MaxRate:
		return fault.New(fault.FileMalformed, "its rate is %d, and not from 1 to %d", rate, MaxRate)
	}
	if h.order == binary.BigEndian {
		c = c.bigEndian()
	}
	h.codec, h.rate, h.channels = c, float64(rate), channels
	return nil
}
