package format

import (
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/modelfile"
)

// A file is read in one pass, which copies all of it but the data of large tensors. That goes into
// sections, and the copy, which is a protobuf message still, has a sectionField in its place.

// sectionField holds the index of a section in a TensorProto. ONNX has no field of this number.
const sectionField = protowire.MaxValidNumber

// A content is what a field holds, as far as it leads to a tensor's data.
type content int

const (
	otherContent content = iota
	modelProto
	functionProto
	graphProto
	nodeProto
	attributeProto
	tensorProto
	tensorData
)

var contents = map[content]map[protowire.Number]content{
	modelProto:     {7: graphProto, 25: functionProto},
	functionProto:  {7: nodeProto},
	graphProto:     {1: nodeProto, 5: tensorProto},
	nodeProto:      {5: attributeProto},
	attributeProto: {5: tensorProto, 6: graphProto},
	tensorProto:    {4: tensorData, 9: tensorData, 10: tensorData},
}

type splitter struct {
	file     *modelfile.Reader
	copied   []byte
	sections []*modelfile.Section
}

// Read reads a model from a file of this size, and inlines its functions. An error that has no code
// means that the file is not a model.
func Read(file *modelfile.Reader, size int64) (*Model, error) {
	s := &splitter{file: file}
	err := s.message(modelProto, size, 0)
	if errors.Is(err, errWire) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return nil, errWire
	} else if err != nil {
		return nil, fault.Wrap(err, fault.Unreadable, "cannot read the model")
	}
	return parse(s.copied, s.sections)
}

// message copies the fields of a message that ends at an offset in the file.
func (s *splitter) message(kind content, end int64, depth int) error {
	// A subgraph lies three messages deep in its graph. Past the limit, the parser refuses the file.
	const deepest = 3 * (limit.Nesting + 2)
	for s.file.Offset() < end {
		number, head, body, err := s.nextField(end)
		if err != nil {
			return err
		}
		inner := otherContent
		if body >= modelfile.LeastSection && depth < deepest {
			inner = contents[kind][number]
		}
		switch inner {
		case otherContent:
			s.copied, err = s.file.Append(s.copied, head+body)
		case tensorData:
			err = s.section(head, body)
		default:
			err = s.nested(inner, number, head, body, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextField measures a field without consuming it. Its head is the tag with the number or length that follows.
func (s *splitter) nextField(end int64) (number protowire.Number, head, body int, _ error) {
	const longestHead = 20
	left := end - s.file.Offset()
	next, err := s.file.Peek(int(min(left, longestHead)))
	if err != nil {
		return 0, 0, 0, err
	}
	number, kind, tag := protowire.ConsumeTag(next)
	if tag < 0 || kind == protowire.StartGroupType {
		return 0, 0, 0, errWire
	}
	var length uint64
	if kind == protowire.BytesType {
		length, head = protowire.ConsumeVarint(next[tag:])
	} else {
		head = protowire.ConsumeFieldValue(number, kind, next[tag:])
	}
	if head < 0 || length > uint64(left) || int64(tag+head)+int64(length) > left {
		return 0, 0, 0, errWire
	}
	return number, tag + head, int(length), nil
}

func (s *splitter) section(head, body int) error {
	_, err := s.file.Append(nil, head)
	if err != nil {
		return err
	}
	section, err := s.file.Section(body)
	s.copied = protowire.AppendTag(s.copied, sectionField, protowire.VarintType)
	s.copied = protowire.AppendVarint(s.copied, uint64(len(s.sections)))
	s.sections = append(s.sections, section)
	return err
}

// nested copies a message within another. The copy's length is known only afterwards, so it gets five
// bytes whatever its value, as the format allows.
func (s *splitter) nested(kind content, number protowire.Number, head, body, depth int) error {
	_, err := s.file.Append(nil, head)
	if err != nil {
		return err
	}
	s.copied = append(protowire.AppendTag(s.copied, number, protowire.BytesType), 0x80, 0x80, 0x80, 0x80, 0)
	start := len(s.copied)
	err = s.message(kind, s.file.Offset()+int64(body), depth)
	if err != nil {
		return err
	}
	for i := range 5 {
		s.copied[start-5+i] |= byte((len(s.copied) - start) >> (7 * i) & 0x7f)
	}
	return nil
}
