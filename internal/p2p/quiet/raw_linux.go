//go:build !race

package quiet

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCall keeps each call short, for the collector cannot interrupt it.
const maxCall = 256 << 10

type conn struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the state of one direction, kept here so that a call allocates nothing.
type transfer struct {
	sync.Mutex
	// step is called until it returns true, each time that the socket is ready.
	step  func(fd uintptr) bool
	data  []byte
	done  int
	errno syscall.Errno
}

func wrap(tcp *net.TCPConn) net.Conn {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return tcp
	}
	c := &conn{TCPConn: tcp, raw: raw}
	c.in.step, c.out.step = c.in.receive, c.out.send
	return c
}

// call moves some of the rest, and reports whether it must wait for the socket.
func (t *transfer) call(trap, fd, flags uintptr) (wait bool) {
	rest := t.data[t.done:]
	n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(min(len(rest), maxCall)), flags, 0, 0)
	switch errno {
	case 0:
		t.done += int(n)
	case syscall.EAGAIN:
		return true
	default:
		t.errno = errno
	}
	return false
}

func (t *transfer) receive(fd uintptr) bool { return !t.call(unix.SYS_RECVFROM, fd, 0) }

func (t *transfer) send(fd uintptr) bool {
	for t.done < len(t.data) && t.errno == 0 {
		if t.call(unix.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL) {
			return false
		}
	}
	return true
}

func (c *conn) run(t *transfer, op string, poll func(func(uintptr) bool) error, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.Lock()
	defer t.Unlock()
	t.data, t.done, t.errno = p, 0, 0
	err := poll(t.step)
	t.data = nil
	if t.errno != 0 {
		err = &net.OpError{Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	if failure, ok := err.(*net.OpError); ok { //nolint:errorlint // it comes bare
		failure.Op = op // net/http looks for it
	}
	return t.done, err
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.run(&c.in, "read", c.raw.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) { return c.run(&c.out, "write", c.raw.Write, p) }

func writeOnce(fd uintptr, data []byte) int {
	t := transfer{data: data}
	t.send(fd)
	return t.done
}
