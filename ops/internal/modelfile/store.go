package modelfile

import (
	"errors"
	"hash/maphash"
	"io"
	"sync"
	"unsafe"
	"weak"

	"github.com/pulsed/pulsed/internal/fault"
)

const (
	// LeastSection is the size from which a tensor's bytes are worth a section. The allocator aligns
	// so many bytes for any type of element.
	LeastSection = 16 << 10
	// minReleased is the size from which a model gives up its sections. A smaller one never needs its file again.
	minReleased = 8 << 20
)

var seed = maphash.MakeSeed()

// Store holds the sections of one model. Its zero value is ready, and it is safe for concurrent use.
type Store struct {
	mu       sync.Mutex
	sections []*Section
	handing  bool
}

// Section is the bytes of one large tensor in a file.
type Section struct {
	store    *Store
	origin   Origin
	offset   int64
	size     int
	checksum uint64
	held     []byte
	// handed finds the bytes for as long as something else holds them.
	handed weak.Pointer[byte]
}

// Add makes a section of data, which lies at the offset in its file. It must be a whole allocation of at
// least LeastSection bytes, and must not change.
func (s *Store) Add(origin Origin, offset int64, data []byte) *Section {
	section := &Section{store: s, origin: origin, offset: offset, size: len(data), checksum: maphash.Bytes(seed, data), held: data}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sections = append(s.sections, section)
	return section
}

// HandOver makes each section give up its bytes to the first who asks for them, and read them again if they
// are asked for after the collector has freed them. It leaves alone a model that is small or has no file.
func (s *Store) HandOver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := 0
	for _, section := range s.sections {
		if section.origin.Open == nil {
			return
		}
		total += section.size
	}
	s.handing = total >= minReleased
}

// HandsOver reports whether HandOver has taken effect.
func (s *Store) HandsOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handing
}

// ReleaseRest gives up the sections that nothing has asked for, if the store hands over.
func (s *Store) ReleaseRest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, section := range s.sections {
		if s.handing {
			section.held = nil
		}
	}
}

// Len returns the number of bytes.
func (s *Section) Len() int { return s.size }

// Bytes returns the section, which must not be changed. It fails if it needs the file, and that has changed.
func (s *Section) Bytes() (data []byte, err error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if !s.store.handing {
		return s.held, nil
	}
	if first := s.handed.Value(); first != nil {
		return unsafe.Slice(first, s.size), nil
	}
	data, s.held = s.held, nil
	if data == nil {
		data, err = s.readAgain()
	}
	if err != nil {
		return nil, fault.Wrap(err, fault.Unreadable, "the weights are needed again from %s; restore that file, or load the model anew", s.origin.Name)
	}
	s.handed = weak.Make(&data[0])
	return data, nil
}

var errChanged = errors.New("it has changed since it was read")

func (s *Section) readAgain() ([]byte, error) {
	file, err := s.origin.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sections, seeks := file.(io.ReaderAt)
	if !seeks {
		return nil, errChanged
	}
	data := make([]byte, s.size)
	n, err := sections.ReadAt(data, s.offset)
	if n < s.size && !errors.Is(err, io.EOF) {
		return nil, err
	} else if n < s.size || maphash.Bytes(seed, data) != s.checksum {
		return nil, errChanged
	}
	return data, nil
}
