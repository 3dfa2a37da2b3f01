package offline

import (
	"io"
	"os"
	"sync"

	"github.com/pulsed/pulsed/internal/fault"
)

const spoolBlock = 32 << 10

// A spool holds text until its turn. It keeps less than a block in memory.
type spool struct {
	disk   *spoolFile
	blocks []int64 // their offsets
	tail   []byte
}

func (s *spool) Write(text []byte) (int, error) {
	s.tail = append(s.tail, text...)
	stored := 0
	for ; len(s.tail)-stored >= spoolBlock; stored += spoolBlock {
		offset, err := s.disk.store(s.tail[stored:][:spoolBlock])
		if err != nil {
			return 0, fault.Wrap(err, fault.CannotSave, "cannot keep the results in a temporary file")
		}
		s.blocks = append(s.blocks, offset)
	}
	if stored > 0 {
		s.tail = s.tail[:copy(s.tail, s.tail[stored:])]
	}
	return len(text), nil
}

func (s *spool) copyTo(w io.Writer) error {
	var block []byte
	if len(s.blocks) > 0 {
		block = make([]byte, spoolBlock)
	}
	for _, offset := range s.blocks {
		if _, err := s.disk.file.ReadAt(block, offset); err != nil {
			return fault.Wrap(err, fault.CannotSave, "cannot read the results from their temporary file")
		}
		if _, err := w.Write(block); err != nil {
			return err
		}
	}
	if len(s.tail) == 0 {
		return nil
	}
	_, err := w.Write(s.tail)
	return err
}

func (s *spool) discard() {
	s.disk.mutex.Lock()
	defer s.disk.mutex.Unlock()
	s.disk.free = append(s.disk.free, s.blocks...)
}

// A spoolFile has the blocks of all a run's spools, so that they take one descriptor.
type spoolFile struct {
	mutex sync.Mutex
	file  *os.File // nil until it is needed
	size  int64
	free  []int64
}

func (f *spoolFile) store(block []byte) (offset int64, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.file == nil {
		f.file, err = os.CreateTemp("", "pulse-*.tmp")
		if err != nil {
			return 0, err
		}
		_ = os.Remove(f.file.Name()) // Where an open file can go, not even a kill leaves it behind.
	}
	if last := len(f.free) - 1; last >= 0 {
		offset, f.free = f.free[last], f.free[:last]
	} else {
		offset, f.size = f.size, f.size+spoolBlock
	}
	_, err = f.file.WriteAt(block, offset)
	return offset, err
}

func (f *spoolFile) close() {
	if f.file != nil {
		f.file.Close()
		os.Remove(f.file.Name())
	}
}
