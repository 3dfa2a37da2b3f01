package signal

import (
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

const (
	npySignature  = "\x93NUMPY"
	maxNPYHeader  = 10_000
	maxNPYAxes    = 64
	npyAlignment  = 64
	npyPrefixSize = len(npySignature) + 4
)

var (
	npyDescriptor = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([^'"]*)|(\[[^\]]*\]))`)
	npyOrder      = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape      = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

type npyHeader struct {
	element element
	dtype   pulse.DType
	shape   []int64
	fortran bool
}

// readNPYHeader is our own because npyio allocates the declared length, and panics on a damaged header.
func readNPYHeader(input io.Reader) (npyHeader, error) {
	const where = "within its header"
	var prefix [npyPrefixSize + 2]byte
	n, err := io.ReadFull(input, prefix[:npyPrefixSize])
	if (err == nil || isEnd(err)) && kindBySignature(prefix[:n]) != NPY {
		return npyHeader{}, fault.New(fault.FileMalformed, "it is not a NumPy array: it starts with %q", prefix[:n])
	}
	if version := prefix[len(npySignature)]; err == nil && version > 1 {
		_, err = io.ReadFull(input, prefix[npyPrefixSize:])
	}
	if err != nil {
		return npyHeader{}, cutShort(err, where)
	}
	size := le.Uint32(prefix[npyPrefixSize-2:])
	if size > maxNPYHeader {
		return npyHeader{}, fault.New(fault.FileTooLarge, "its header has %d bytes, and the limit is %d", size, maxNPYHeader)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(input, text); err != nil {
		return npyHeader{}, cutShort(err, where)
	}
	return parseNPYHeader(string(text))
}

func parseNPYHeader(text string) (h npyHeader, err error) {
	descriptor, order, shape := npyDescriptor.FindStringSubmatch(text), npyOrder.FindStringSubmatch(text), npyShape.FindStringSubmatch(text)
	if descriptor == nil || order == nil || shape == nil {
		return h, fault.New(fault.FileMalformed, "its header lacks descr, fortran_order or shape: %.100q", text)
	}
	for _, field := range strings.Fields(strings.ReplaceAll(shape[1], ",", " ")) {
		size, err := strconv.ParseUint(strings.TrimSuffix(field, "L"), 10, 63)
		if err != nil || len(h.shape) == maxNPYAxes {
			return h, fault.New(fault.FileMalformed, "its shape (%.100s) is not a list of up to %d sizes", shape[1], maxNPYAxes)
		}
		h.shape = append(h.shape, int64(size))
	}
	h.fortran = order[1] == "True"
	h.element, h.dtype, err = parseElement(descriptor[1] + descriptor[2])
	return h, err
}

// product saturates, so that a huge shape cannot wrap around to a small count.
func product(sizes []int64) int64 {
	if slices.ContainsFunc(sizes, func(size int64) bool { return size <= 0 }) {
		return 0
	}
	total := int64(1)
	for _, size := range sizes {
		if total > math.MaxInt64/size {
			return math.MaxInt64
		}
		total *= size
	}
	return total
}

func encodeNPYHeader(dtype pulse.DType, shape []int64) []byte {
	sizes := ""
	for _, size := range shape {
		sizes += strconv.FormatInt(size, 10) + ", "
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descriptors[dtype], strings.TrimSuffix(sizes, " "))
	text += strings.Repeat(" ", npyAlignment-1-(npyPrefixSize+len(text))%npyAlignment) + "\n"
	return append(le.AppendUint16([]byte(npySignature+"\x01\x00"), uint16(len(text))), text...)
}
