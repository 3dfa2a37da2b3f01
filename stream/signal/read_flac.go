package signal

import (
	"cmp"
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
	if err := r.source.skipTags(); err != nil {
		return cutShort(err, "before its header")
	}
	f := &flacBlocks{reader: r, source: r.source}
	if err := f.readHeader(); err != nil {
		return err
	}
	r.Rate, r.Channels, r.Frames = float64(f.rate), f.channels, f.declared
	r.readBlocks(f.next)
	return nil
}

// flacBlocks reads one FLAC file, or several that were joined.
type flacBlocks struct {
	reader   *Reader
	source   *source
	rate     uint32
	channels int
	bits     uint8
	// The frames of the file in hand. It may declare -1.
	declared, done int64
	samples        []float32
}

func (f *flacBlocks) readHeader() error {
	// The library would allocate from the declared size of any first block but STREAMINFO.
	if start, _ := f.source.Peek(5); len(start) < 5 || string(start[:4]) != flacSignature || start[4]&0x7F != 0 {
		return fault.New(fault.FileMalformed, "it is not a FLAC file: it starts with %q", start)
	}
	// Given a bufio.Reader, the library adds no buffer of its own, so the frames follow in f.source.
	stream, err := flac.New(f.source.Reader)
	if err != nil {
		return fault.Wrap(cutShort(err, "within its header"), fault.FileMalformed, "FLAC header")
	}
	info := stream.Info
	if info.BitsPerSample > maxFLACBits {
		return fault.New(fault.FileMalformed, "it has %d-bit samples, and FLAC is read up to %d; convert it to WAV", info.BitsPerSample, maxFLACBits)
	}
	f.rate, f.channels, f.bits = info.SampleRate, int(info.NChannels), info.BitsPerSample
	f.declared, f.done = cmp.Or(int64(info.NSamples), -1), 0
	return nil
}

// atBlock looks for the code that every block starts with.
func (f *flacBlocks) atBlock() bool {
	sync, _ := f.source.Peek(2)
	return len(sync) == 2 && sync[0] == 0xFF && sync[1]&0xFE == 0xF8
}

// nextFile is called after a file's last block. It returns io.EOF unless another file follows.
func (f *flacBlocks) nextFile() error {
	if err := f.source.skipTags(); err != nil {
		return err
	}
	if start, _ := f.source.Peek(len(flacSignature)); string(start) != flacSignature {
		return fault.New(fault.FileMalformed, "after %d frames it has bytes that are no block, tag or further FLAC file: %q", f.done, start)
	}
	if err := f.readHeader(); err != nil {
		return err
	}
	return f.reader.join(float64(f.rate), f.channels, f.declared)
}

func (f *flacBlocks) next() ([]float32, error) {
	if f.done >= f.declared {
		if !f.atBlock() {
			return nil, f.nextFile()
		}
		f.reader.Frames = -1 // Blocks have checksums, so they are believed before the header's count.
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
	block, err = frame.New(input)
	if err != nil {
		return nil, err
	}
	if block.Channels.Count() != f.channels || block.BitsPerSample != 0 && block.BitsPerSample != f.bits || block.SampleRate != 0 && block.SampleRate != f.rate {
		return nil, fault.New(fault.FileMalformed, "the rate, channels or sample size change")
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
