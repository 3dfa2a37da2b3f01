//go:build !race

package natstap

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// A quietConn reads and writes without telling the scheduler, which is safe since its socket never blocks. An ordinary
// call after an idle moment wakes Go's monitor thread, which then polls every 20 µs: a sixth of a paced service's CPU time.
type quietConn struct {
	net.Conn
	raw           syscall.RawConn
	reads, writes transfer
}

// A transfer is one direction's system call, for one goroutine at a time.
type transfer struct {
	data    []byte
	done    int
	errno   syscall.Errno
	attempt func(fd uintptr) (finished bool)
}

func quieten(conn net.Conn) net.Conn {
	tcp, isTCP := conn.(*net.TCPConn)
	if !isTCP {
		return conn
	}
	raw, _ := tcp.SyscallConn() // It fails only for a nil connection.
	c := &quietConn{Conn: conn, raw: raw}
	c.reads.bind(syscall.SYS_READ)
	c.writes.bind(syscall.SYS_WRITE)
	return c
}

func (t *transfer) bind(call uintptr) {
	t.attempt = func(fd uintptr) bool {
		for {
			n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.data))), uintptr(len(t.data)))
			t.done, t.errno = int(n), errno
			if errno != syscall.EINTR {
				return errno != syscall.EAGAIN
			}
		}
	}
}

// run makes one call, once the socket is ready for it.
func (t *transfer) run(name string, whenReady func(func(uintptr) bool) error, data []byte) (int, error) {
	t.data = data
	err := whenReady(t.attempt)
	t.data = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError(name, t.errno)
	}
	return t.done, nil
}

func (c *quietConn) Read(into []byte) (int, error) {
	n, err := c.reads.run("read", c.raw.Read, into)
	if n == 0 && err == nil && len(into) > 0 {
		err = io.EOF
	}
	return n, err
}

func (c *quietConn) Write(data []byte) (written int, err error) {
	for n := 0; written < len(data) && err == nil; written += n {
		n, err = c.writes.run("write", c.raw.Write, data[written:])
	}
	return written, err
}
