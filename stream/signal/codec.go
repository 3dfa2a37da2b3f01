package signal

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
)

// A codec converts stored samples of size bytes each. Its decode fills all of dst.
type codec struct {
	size   int
	decode func(dst []float32, src []byte)
}

var codecs = map[Encoding]codec{
	U8:    tableCodec(func(b byte) int { return (int(b) - 128) << 8 }),
	MuLaw: tableCodec(expandMuLaw),
	ALaw:  tableCodec(expandALaw),
	S16LE: {2, decodeS16},
	S16BE: {2, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float32(int16(binary.BigEndian.Uint16(src[2*i:]))) / (1 << 15)
		}
	}},
	S24LE: {3, func(dst []float32, src []byte) {
		for i := range dst {
			b := src[3*i : 3*i+3]
			dst[i] = float32(int32(b[0])<<8|int32(b[1])<<16|int32(b[2])<<24) / (1 << 31)
		}
	}},
	S32LE: {4, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float32(int32(binary.LittleEndian.Uint32(src[4*i:]))) / (1 << 31)
		}
	}},
	F32LE: {4, func(dst []float32, src []byte) { copy(memory.As[byte](dst), src) }},
}

// bigEndian returns a codec for the same samples with their bytes reversed.
func (c codec) bigEndian() codec {
	var swapped []byte
	return codec{c.size, func(dst []float32, src []byte) {
		swapped = append(swapped[:0], src...)
		for sample := range slices.Chunk(swapped, c.size) {
			slices.Reverse(sample)
		}
		c.decode(dst, swapped)
	}}
}

// tableCodec decodes one-byte samples, which expand maps to 16-bit values.
func tableCodec(expand func(byte) int) codec {
	var table [256]float32
	for b := range table {
		table[b] = float32(expand(byte(b))) / (1 << 15)
	}
	return codec{1, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = table[src[i]]
		}
	}}
}

func expandMuLaw(b byte) int {
	const bias = 0x84
	b = ^b
	magnitude := (int(b&0x0F)<<3+bias)<<(b>>4&7) - bias
	if b&0x80 != 0 {
		return -magnitude
	}
	return magnitude
}

func expandALaw(b byte) int {
	b ^= 0x55
	magnitude := int(b&0x0F)<<4 + 8
	if segment := b >> 4 & 7; segment > 0 {
		magnitude = (magnitude + 0x100) << (segment - 1)
	}
	if b&0x80 == 0 {
		return -magnitude
	}
	return magnitude
}

// decodeS16 is on the path of most audio.
func decodeS16(dst []float32, src []byte) {
	const worthACall = 32
	if len(dst) >= worthACall && kernels.Tier() != "go" {
		kernels.Dequantize(kernels.Rows{Data: dst}, kernels.ByteRows{Data: src}, kernels.Quantization{Type: kernels.Int16, Scale: 1.0 / (1 << 15)}, 1, len(dst))
		return
	}
	// The last bit of 384.0 is worth 2^-15, so adding a sample to its bits converts and scales it exactly.
	const bias, biasBits = 384, 0x43C00000
	sample := func(bits uint64) float32 { return math.Float32frombits(biasBits+uint32(int16(bits))) - bias }
	for ; len(dst) >= 4 && len(src) >= 8; dst, src = dst[4:], src[8:] {
		four := binary.LittleEndian.Uint64(src)
		dst[0], dst[1], dst[2], dst[3] = sample(four), sample(four>>16), sample(four>>32), sample(four>>48)
	}
	for i := range dst {
		dst[i] = sample(uint64(binary.LittleEndian.Uint16(src[2*i:])))
	}
}
