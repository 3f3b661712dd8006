package redis

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/testnet"
)

const (
	token = "0123456789abcdef"
	// patience only bounds a test that is failing.
	patience = time.Minute
)

func newRing(t testing.TB, peers int) []*dht.Node {
	return testnet.ForTest(t, peers, dht.Config{}).Nodes()
}

// serve starts a server, on a ring of one peer unless cfg has a store.
func serve(t testing.TB, cfg Config) *Server {
	t.Helper()
	if cfg.Store == nil {
		cfg.Store = newRing(t, 1)[0]
	}
	cfg.Token = token
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := Serve(l, cfg)
	t.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		s.Shutdown(ctx)
		if held := s.held.Load(); held != 0 {
			t.Errorf("%d bytes are still charged after the last client has gone", held)
		}
	})
	return s
}

// probe is a client that shows replies as they are on the wire, in one line:
// +OK, :1, $text, nil, _, *[...], %[...] or -ERR text.
type probe struct {
	t testing.TB
	net.Conn
	in *bufio.Reader
}

func dial(t testing.TB, address net.Addr) *probe {
	t.Helper()
	socket, err := net.Dial(address.Network(), address.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(patience))
	return &probe{t, socket, bufio.NewReader(socket)}
}

func (s *Server) stranger(t testing.TB) *probe { return dial(t, s.listener.Addr()) }

func (s *Server) member(t testing.TB) *probe {
	t.Helper()
	p := s.stranger(t)
	p.expect("AUTH "+token, "+OK")
	return p
}

func encode(args ...string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(&b, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return b.String()
}

func (p *probe) raw(data string) {
	p.t.Helper()
	if _, err := io.WriteString(p, data); err != nil {
		p.t.Fatal(err)
	}
}

// send pipelines commands whose words are parted by spaces.
func (p *probe) send(commands ...string) {
	p.t.Helper()
	var all strings.Builder
	for _, command := range commands {
		all.WriteString(encode(strings.Fields(command)...))
	}
	p.raw(all.String())
}

func (p *probe) do(args ...string) string {
	p.t.Helper()
	p.raw(encode(args...))
	return p.receive()
}

// expect checks a command's reply.
func (p *probe) expect(command, want string) {
	p.t.Helper()
	p.send(command)
	p.replies(want)
}

// replies checks the next replies. One that ends in "..." is a prefix.
func (p *probe) replies(wants ...string) {
	p.t.Helper()
	for i, want := range wants {
		got := p.receive()
		if prefix, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, prefix)) {
			p.t.Fatalf("reply %d is %.200q, want %.200q", i, got, want)
		}
	}
}

// receive returns the next reply, or "closed".
func (p *probe) receive() string {
	p.t.Helper()
	line, err := p.in.ReadString('\n')
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // bufio does not wrap.
		p.t.Fatal(err)
	}
	if err != nil {
		return "closed"
	}
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch line[0] {
	case '$', '=':
		if n < 0 {
			return "nil"
		}
		data := make([]byte, n+2)
		if _, err := io.ReadFull(p.in, data); err != nil {
			return "closed"
		}
		return line[:1] + string(data[:n])
	case '*', '%', '>', '~':
		if n < 0 {
			return "*nil"
		}
		if line[0] == '%' {
			n *= 2
		}
		items := make([]string, n)
		for i := range items {
			items[i] = p.receive()
		}
		return line[:1] + "[" + strings.Join(items, " ") + "]"
	}
	return line
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
