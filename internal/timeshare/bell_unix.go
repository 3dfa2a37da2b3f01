//go:build unix

package timeshare

import (
	"os"
	"syscall"
)

// A bell parks a goroutine until Go next polls the network, which it does once nothing else can run.
// runtime.Gosched cannot do that: the goroutine stays runnable, so the poll is left out.
type bell struct {
	reader, writer *os.File
	raw            syscall.RawConn
	attempt        func(fd uintptr) bool
	rung, broken   bool
	token          [1]byte
}

// ringAndWait does nothing if the process has no files to spare.
func (b *bell) ringAndWait() {
	if b.raw == nil && !b.broken {
		b.broken = b.open() != nil
	}
	if !b.broken {
		b.rung = false
		err := b.raw.Read(b.attempt)
		b.broken = b.broken || err != nil
	}
}

func (b *bell) open() (err error) {
	b.reader, b.writer, err = os.Pipe()
	if err != nil {
		return err
	}
	b.attempt = b.ringOrHear
	b.raw, err = b.reader.SyscallConn()
	return err
}

// ringOrHear claims at first that there is nothing to read, so that only a poll can tell otherwise.
func (b *bell) ringOrHear(fd uintptr) (done bool) {
	if !b.rung {
		_, err := b.writer.Write(b.token[:])
		b.rung, b.broken = true, err != nil
		return b.broken
	}
	_, _ = syscall.Read(int(fd), b.token[:]) // The token is there.
	return true
}

func (b *bell) close() {
	if b.reader != nil {
		b.reader.Close()
		b.writer.Close()
	}
}
