package main

import (
	"fmt"
	"strings"
)

// pool collects a file's constants under the symbol constants<>.
type pool struct {
	words   []uint32
	offsets map[string]int
}

// offset returns where the words stand, aligned to their own size.
func (p *pool) offset(words ...uint32) int {
	key := fmt.Sprint(words)
	if offset, known := p.offsets[key]; known {
		return offset
	}
	for len(p.words)%len(words) != 0 {
		p.words = append(p.words, 0)
	}
	if p.offsets == nil {
		p.offsets = map[string]int{}
	}
	p.offsets[key] = 4 * len(p.words)
	p.words = append(p.words, words...)
	return p.offsets[key]
}

// perLane returns the offset of a vector that holds value(lane).
func (p *pool) perLane(lanes int, value func(lane int) int) int {
	words := make([]uint32, lanes)
	for lane := range words {
		words[lane] = uint32(value(lane))
	}
	return p.offset(words...)
}

func (p *pool) text() string {
	var text strings.Builder
	for i, word := range p.words {
		if word != 0 {
			fmt.Fprintf(&text, "DATA constants<>+%d(SB)/4, $0x%08x\n", 4*i, word)
		}
	}
	fmt.Fprintf(&text, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", 4*len(p.words))
	return text.String()
}
