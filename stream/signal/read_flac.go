package signal

import (
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"

	"github.com/mewkiz/flac"
	"github.com/mewkiz/flac/frame"

	"github.com/pulsed/pulsed/internal/fault"
)

const (
	flacSignature = "fLaC"
	maxFLACBits   = 24
)

func (r *Reader) startFLAC() error {
	const id3HeaderSize = 10
	if tag, err := r.source.Peek(id3HeaderSize); err == nil && string(tag[:3]) == "ID3" {
		size := int64(tag[6])<<21 | int64(tag[7])<<14 | int64(tag[8])<<7 | int64(tag[9])
		if err := r.source.skip(id3HeaderSize + size); err != nil {
			return cutShort(err, "within its ID3 tag")
		}
	}
	// The library would allocate from the declared size of any first block but STREAMINFO.
	if start, _ := r.source.Peek(5); len(start) < 5 || string(start[:4]) != flacSignature || start[4]&0x7F != 0 {
		return fault.New(fault.FileMalformed, "it is not a FLAC file: it starts with %q", start)
	}
	// Given a bufio.Reader, the library adds no buffer of its own, so the frames follow in r.source.
	stream, err := flac.New(r.source.Reader)
	if err != nil {
		return fault.Wrap(cutShort(err, "within its header"), fault.FileMalformed, "FLAC header")
	}
	info := stream.Info
	if info.BitsPerSample > maxFLACBits {
		return fault.New(fault.FileMalformed, "it has %d-bit samples, and FLAC is read up to %d; convert it to WAV", info.BitsPerSample, maxFLACBits)
	}
	r.Rate, r.Channels = float64(info.SampleRate), int(info.NChannels)
	if info.NSamples > 0 {
		r.Frames = int64(info.NSamples)
	}
	blocks := &flacBlocks{source: r.source, channels: r.Channels, bits: info.BitsPerSample, declared: r.Frames}
	r.readBlocks(blocks.next)
	return nil
}

type flacBlocks struct {
	source         *source
	channels       int
	bits           uint8
	declared, done int64
	samples        []float32
}

func (f *flacBlocks) next() ([]float32, error) {
	if _, err := f.source.Peek(1); f.declared < 0 && isEnd(err) || 0 <= f.declared && f.declared <= f.done {
		return nil, io.EOF
	}
	block, err := f.parse()
	if err != nil {
		return nil, fault.Wrap(cutShort(err, "before its last block does"), fault.FileMalformed, "after %d frames", f.done)
	}
	count, scale := int(block.BlockSize)*f.channels, 1/float32(int(1)<<(f.bits-1))
	f.samples = slices.Grow(f.samples[:0], count)[:count]
	for channel, subframe := range block.Subframes {
		for i, sample := range subframe.Samples[:block.BlockSize] {
			f.samples[i*f.channels+channel] = float32(sample) * scale
		}
	}
	f.done += int64(block.BlockSize)
	return f.samples, nil
}

func (f *flacBlocks) parse() (block *frame.Frame, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged block: %v", cause)
		}
	}()
	input := quietBlock(f.source)
	if block, err = frame.New(input); err != nil {
		return nil, err
	}
	if block.Channels.Count() != f.channels || block.BitsPerSample != 0 && block.BitsPerSample != f.bits {
		return nil, fault.New(fault.FileMalformed, "the channels or sample size change")
	}
	block.BitsPerSample = f.bits
	err = block.Parse()
	if patched, ok := input.(*patchedBlock); ok && err != nil && patched.crc == 0 && strings.Contains(err.Error(), "CRC-16") {
		err = nil
	}
	if err == nil && slices.ContainsFunc(block.Subframes, func(s *frame.Subframe) bool { return len(s.Samples) < int(block.BlockSize) }) {
		return nil, fault.New(fault.FileMalformed, "a block has too few samples")
	}
	return block, err
}

// quietBlock returns the next block. The library logs a line for each block that states a rate of
// 24 or 176.4 kHz, so such a header is patched to state none.
func quietBlock(s *source) io.Reader {
	const longestHeader, code24k, code176k = 16, 7, 2
	start, _ := s.Peek(longestHeader)
	if len(start) < 5 {
		return strings.NewReader("")
	}
	if start[2]&0xF != code24k && start[2]&0xF != code176k {
		return s
	}
	size := 4 + max(1, bits.LeadingZeros8(^start[4]))
	if code := int(start[2] >> 4); code == 6 || code == 7 {
		size += code - 5
	}
	if size >= len(start) {
		return strings.NewReader("") // The file ends within this header.
	}
	header := slices.Clone(start[:size])
	header[2] &= 0xF0
	return &patchedBlock{input: s, header: append(header, byte(updateCRC(0, 0x0700, header)>>8))}
}

// A patchedBlock overlays a header. That spoils the library's checksum, so it keeps the true one,
// which is 0 after an intact block.
type patchedBlock struct {
	input  io.Reader
	header []byte
	crc    uint16
}

func (p *patchedBlock) Read(dst []byte) (int, error) {
	n, err := p.input.Read(dst)
	p.crc = updateCRC(p.crc, 0x8005, dst[:n])
	p.header = p.header[copy(dst[:n], p.header):]
	return n, err
}

func updateCRC(crc, polynomial uint16, data []byte) uint16 {
	for _, b := range data {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*polynomial
		}
	}
	return crc
}
