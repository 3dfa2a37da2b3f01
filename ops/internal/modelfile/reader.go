// Package modelfile reads a model's file so that its weights need be in memory only once.
//
// Each large tensor is a Section with an allocation of its own, which the collector can free as soon as
// the plan has packed it. Nothing is mapped into memory, so overwriting a file cannot change a loaded model.
//
// The weights pass from stage to stage. A constant shares its Section's memory, the plan packs the constants
// last and one by one, and memory.Reclaim lets the collector reuse what that frees. A pipeline keeps its graph,
// so pulse.Unloader first takes the weights out of that.
package modelfile

import (
	"crypto/sha256"
	"io"
	"io/fs"
	"slices"
	"sync"
)

// Hasher takes the SHA-256 of a model's bytes in another goroutine, while the next are read.
type Hasher struct {
	pieces chan []byte
	// Sum ends the hash and returns it. It must be called, to end the goroutine, and may be called again.
	Sum func() [32]byte
}

// NewHasher starts a hash.
func NewHasher() *Hasher {
	const backlog = 256
	pieces, sum := make(chan []byte, backlog), make(chan [32]byte)
	go func() {
		hash := sha256.New()
		for piece := range pieces {
			hash.Write(piece)
		}
		sum <- [32]byte(hash.Sum(nil))
	}()
	return &Hasher{pieces, sync.OnceValue(func() [32]byte {
		close(pieces)
		return <-sum
	})}
}

// Add hashes bytes, which must not change afterwards.
func (h *Hasher) Add(piece []byte) { h.pieces <- piece }

// Origin is a file that can be opened again. With no Open, the bytes came from memory.
type Origin struct {
	Name string
	Open func() (fs.File, error)
}

// Reader reads a file once from its start, and hashes it on the way.
type Reader struct {
	file   io.Reader
	origin Origin
	store  *Store
	hasher *Hasher
	offset int64
	ahead  []byte // read and hashed, and not consumed yet
}

// NewReader returns a reader of an open file, whose sections go into the store.
func (s *Store) NewReader(file io.Reader, origin Origin, hasher *Hasher) *Reader {
	if _, seeks := file.(io.ReaderAt); !seeks {
		origin.Open = nil
	}
	return &Reader{file: file, origin: origin, store: s, hasher: hasher}
}

// Offset returns the number of bytes consumed.
func (r *Reader) Offset() int64 { return r.offset }

// Peek returns at least the next n bytes, or fewer at the end of the file.
func (r *Reader) Peek(n int) ([]byte, error) {
	const readAhead = 32 << 10
	if len(r.ahead) >= n {
		return r.ahead, nil
	}
	kept := len(r.ahead)
	buffer := slices.Grow(slices.Clone(r.ahead), n+readAhead)[:n+readAhead]
	got, err := io.ReadAtLeast(r.file, buffer[kept:], n-kept)
	r.ahead = buffer[:kept+got]
	r.hasher.Add(r.ahead[kept:])
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // ReadAtLeast returns them bare.
		err = nil
	}
	return r.ahead, err
}

// Append consumes the next n bytes, and appends them to data.
func (r *Reader) Append(data []byte, n int) ([]byte, error) {
	next, err := r.Peek(n)
	if err != nil {
		return nil, err
	} else if len(next) < n {
		return nil, io.ErrUnexpectedEOF
	}
	r.ahead, r.offset = next[n:], r.offset+int64(n)
	return append(data, next[:n]...), nil
}

// Section consumes the next n bytes as a section.
func (r *Reader) Section(n int) (*Section, error) {
	data := make([]byte, n)
	kept := copy(data, r.ahead)
	_, err := io.ReadFull(r.file, data[kept:])
	if err != nil {
		return nil, err
	}
	r.hasher.Add(data[kept:])
	section := r.store.Add(r.origin, r.offset, data)
	r.ahead, r.offset = r.ahead[kept:], r.offset+int64(n)
	return section, nil
}
