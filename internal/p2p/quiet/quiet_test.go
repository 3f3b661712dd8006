package quiet

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func pair(t *testing.T) (near, far net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	near, err = net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close() })
	far, err = l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { far.Close() })
	return Conn(near), Conn(far)
}

func TestMoreThanTheKernelHoldsArrivesWhole(t *testing.T) {
	near, far := pair(t)
	sent := make([]byte, 16<<20)
	rand.Read(sent)
	go func() {
		defer near.Close()
		if n, err := near.Write(sent); n != len(sent) || err != nil {
			t.Errorf("wrote %d bytes: %v", n, err)
		}
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d bytes: %v", len(got), err)
	}
}

func TestDeadlinesAndClosingFailAsUsual(t *testing.T) {
	near, far := pair(t)
	_ = near.SetDeadline(time.Now().Add(20 * time.Millisecond))
	if n, err := near.Write(make([]byte, 64<<20)); n == 64<<20 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("with no reader, wrote %d bytes: %v", n, err)
	}
	_, err := near.Read(make([]byte, 1))
	if failure, ok := errors.AsType[*net.OpError](err); !ok || !failure.Timeout() || failure.Op != "read" {
		t.Errorf("a late read: %v", err)
	}
	far.Close()
	if _, err := far.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a read after Close: %v", err)
	}
	_ = near.SetDeadline(time.Time{})
	if _, err := near.Write(make([]byte, 64<<20)); err == nil {
		t.Error("wrote to a connection that was reset")
	}
}
