package signal

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
)

// Decoder turns PCM bytes, cut anywhere, into whole frames.
type Decoder struct {
	codec     codec
	frameSize int
	carry     []byte
}

// NewDecoder returns a decoder for format. Unstated channels count as one.
func NewDecoder(format Format) (*Decoder, error) {
	if err := format.validate(); err != nil {
		return nil, err
	}
	if format.Encoding == JSON {
		return nil, fault.New(fault.BadFormat, "json is no encoding of raw samples")
	}
	frameSize := format.Encoding.Size() * max(format.Channels, 1)
	return &Decoder{codec: codecs[format.Encoding], frameSize: frameSize, carry: make([]byte, 0, frameSize)}, nil
}

// Len returns the number of samples that Decode would append, given n more bytes.
func (d *Decoder) Len(n int) int {
	total := len(d.carry) + n
	return (total - total%d.frameSize) / d.codec.size
}

// Decode appends to dst the frames that src completes, and carries the remaining bytes to the next
// call. It allocates only if dst lacks the capacity.
func (d *Decoder) Decode(dst []float32, src []byte) []float32 {
	if len(d.carry) > 0 {
		taken := min(len(src), d.frameSize-len(d.carry))
		d.carry, src = append(d.carry, src[:taken]...), src[taken:]
		if len(d.carry) < d.frameSize {
			return dst
		}
		dst = d.appendSamples(dst, d.carry)
	}
	whole := len(src) - len(src)%d.frameSize
	d.carry = append(d.carry[:0], src[whole:]...)
	return d.appendSamples(dst, src[:whole])
}

func (d *Decoder) appendSamples(dst []float32, src []byte) []float32 {
	start, count := len(dst), len(src)/d.codec.size
	dst = slices.Grow(dst, count)[:start+count]
	d.codec.decode(dst[start:], src)
	return dst
}

// Carry returns the bytes of the unfinished frame, which are the decoder's whole state. They are
// valid until the next call of Decode or SetCarry.
func (d *Decoder) Carry() []byte { return d.carry }

// SetCarry restores what Carry returned. With nil, it resets the decoder.
func (d *Decoder) SetCarry(carry []byte) error {
	if len(carry) >= d.frameSize {
		return fault.New(fault.BadSnapshot, "%d bytes are carried, but a whole frame has %d", len(carry), d.frameSize)
	}
	d.carry = append(d.carry[:0], carry...)
	return nil
}

// AppendF32LE appends samples to dst as f32le.
func AppendF32LE(dst []byte, samples []float32) []byte {
	return append(dst, memory.As[byte](samples)...)
}

// AppendS16LE is AppendSamples for s16le.
func AppendS16LE(dst []byte, samples []float32) (encoded []byte, clipped int) {
	return AppendSamples(dst, S16LE, samples)
}
