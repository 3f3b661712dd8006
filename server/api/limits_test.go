package api

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

const (
	token  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	bearer = "Host: peer\r\nAuthorization: Bearer " + token + "\r\n"
)

// sink is a store that takes every write, and has a large value under every key.
type sink struct {
	kv.Database
	submitted, writing atomic.Int64
}

var large = make([]byte, rpc.MaxFramed)

func (s *sink) Submit(_ kv.Op, done func(kv.Result, error)) {
	s.submitted.Add(1)
	done(kv.Result{Value: large}, nil)
}

func (s *sink) Write(_ context.Context, _ kv.Op, r io.Reader, _ int64) (kv.Result, error) {
	s.writing.Add(1)
	_, err := io.Copy(io.Discard, r)
	return kv.Result{Version: 1}, err
}

func (s *sink) Transact(_ context.Context, txn kv.Txn) (kv.TxnResult, error) {
	s.submitted.Add(1)
	results := make([]kv.Result, len(txn.Then))
	results[0] = kv.Result{Version: 1, Value: large}
	return kv.TxnResult{Results: results}, nil
}

// elsewhere is a loopback listener that claims to be on the network.
type elsewhere struct{ net.Listener }

func (elsewhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 1} }

type fixture struct {
	*Server
	sink
	t       testing.TB
	address string
}

func serveSink(t testing.TB, limits Limits, wrap ...func(net.Listener) net.Listener) *fixture {
	f := &fixture{t: t}
	f.Server, _ = New(Config{Store: &f.sink, Token: token, Limits: limits})
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f.address = ln.Addr().String()
	for _, w := range wrap {
		ln = w(ln)
	}
	go func() { _ = f.Serve(ln) }()
	t.Cleanup(func() { f.Shutdown(t.Context()) })
	return f
}

func (f *fixture) send(text string) net.Conn {
	f.t.Helper()
	c, err := net.Dial("tcp", f.address)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(c, text)
	return c
}

func putText(size int, body string) string {
	return fmt.Sprintf("PUT /v1/keys/k HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", bearer, size, body)
}

const upgradeText = "GET " + rpc.CallsPath + " HTTP/1.1\r\n" + bearer + "Connection: Upgrade\r\nUpgrade: " + rpc.Protocol + "\r\n\r\n"

func (f *fixture) expect(c net.Conn, status int) {
	f.t.Helper()
	r, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		f.t.Fatal(err)
	}
	if r.Body.Close(); r.StatusCode != status {
		f.t.Fatalf("got %s, want %d", r.Status, status)
	}
}

func (f *fixture) open() int {
	f.conns.mu.Lock()
	defer f.conns.mu.Unlock()
	return f.conns.strangers.Len() + f.conns.idle.Len() + f.conns.busy.Len()
}

func (f *fixture) until(what string, ok func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatal("never happened: " + what)
		}
	}
}

func TestIdleConnectionsMakeWayAndBusyOnesStay(t *testing.T) {
	f := serveSink(t, Limits{Connections: 16})
	slow := f.send(putText(2, "a"))
	f.until("the slow put starts", func() bool { return f.writing.Load() == 1 })
	for range 100 {
		f.send("GET /v1/ke")
	}
	for range 100 {
		f.expect(f.send(putText(1, "a")), http.StatusOK)
	}
	if n := f.open(); n > 16 {
		t.Errorf("%d connections are open", n)
	}
	_, _ = io.WriteString(slow, "b")
	f.expect(slow, http.StatusOK)
}

func TestStalledClientsAreDropped(t *testing.T) {
	f := serveSink(t, Limits{Stall: 300 * time.Millisecond})
	for _, c := range []net.Conn{
		f.send(""), f.send("GET / HT"), f.send("\x16\x03"), f.send(putText(9, "a")), f.send(putText(1, "a")), f.send(upgradeText),
		f.send("PUT /v1/keys/k HTTP/1.1\r\nHost: peer\r\nContent-Length: 9\r\n\r\n"),
	} {
		if _, err := io.Copy(io.Discard, c); err != nil && strings.Contains(err.Error(), "timeout") {
			t.Error(err)
		}
	}
	f.until("all are closed", func() bool { return f.open() == 0 })
}

func TestSlowUploadsDoNotHoldUpSmallValues(t *testing.T) {
	f := serveSink(t, Limits{})
	f.memory = budget.NewMemory(1<<20, kv.MaxInline, 0)
	slow := f.send(putText(1<<30, "a"))
	f.until("the slow put starts", func() bool { return f.writing.Load() == 1 })
	waiting := f.send(putText(budget.SmallValue+1, strings.Repeat("a", budget.SmallValue+1)))
	f.expect(f.send(putText(budget.SmallValue, strings.Repeat("a", budget.SmallValue))), http.StatusOK)
	if n := f.writing.Load(); n != 2 {
		t.Errorf("%d puts started, with memory for one large one", n)
	}
	slow.Close()
	f.expect(waiting, http.StatusOK)
}

func gets(n int) []byte {
	var out bytes.Buffer
	o := rpc.NewOutbox()
	for i := range uint64(n) {
		o.Add(&rpc.Request{ID: i + 1, Op: kv.Op{Key: "k"}})
	}
	o.Close()
	_ = o.Run(&out, nil)
	return out.Bytes()
}

func TestAPipeThatIsNotReadStopsTakingCalls(t *testing.T) {
	f := serveSink(t, Limits{Stall: 1500 * time.Millisecond})
	f.send(upgradeText + string(gets(2000)))
	f.until("the pipe is dropped", func() bool { return f.submitted.Load() > 0 && f.open() == 0 })
	// The kernel's buffers take some on top of the backlog.
	if n := f.submitted.Load(); n*rpc.MaxFramed > 64<<20 {
		t.Errorf("%d values were read for a client that took none", n)
	}
}

func TestPipesLeaveRoomForPlainRequests(t *testing.T) {
	f := serveSink(t, Limits{Connections: 4})
	f.expect(f.send(upgradeText), http.StatusSwitchingProtocols)
	f.expect(f.send(upgradeText), http.StatusSwitchingProtocols)
	f.expect(f.send(upgradeText), http.StatusServiceUnavailable)
	f.expect(f.send(putText(1, "a")), http.StatusOK)
}

func TestBeyondLoopbackOnlyTLS(t *testing.T) {
	f := serveSink(t, Limits{}, func(ln net.Listener) net.Listener { return elsewhere{ln} })
	f.expect(f.send(putText(1, "a")), http.StatusBadRequest)
	if f.writing.Load() != 0 {
		t.Error("a request in the clear was served")
	}
	authority, _ := access.NewAuthority(token)
	secure := tls.Client(f.send(""), authority.Client())
	_, _ = io.WriteString(secure, putText(1, "a"))
	f.expect(secure, http.StatusOK)
}

// FuzzPipe checks that whatever a client sends, the pipe ends with a goodbye.
func FuzzPipe(f *testing.F) {
	f.Add(gets(3))
	f.Add([]byte("\xff\xff\xff\xff"))
	s, _ := New(Config{Store: new(sink), Token: token})
	f.Fuzz(func(t *testing.T, input []byte) {
		near, far := net.Pipe()
		p, ended := newPipe(s, s.store, far), make(chan struct{})
		go func() { p.serve(t.Context(), bufio.NewReader(bytes.NewReader(input))); close(ended) }()
		reply, frames := rpc.Reply{ID: 1}, bufio.NewReader(near)
		for reply.ID != rpc.Goodbye {
			if err := rpc.ReadFrame(frames, &reply); err != nil {
				t.Fatal(err)
			}
		}
		near.Close()
		<-ended
	})
}

func txnText(body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", rpc.TxnPath, bearer, len(body), body)
}

func TestARefusedTransactionIsAnsweredAfterItsLastByte(t *testing.T) {
	f := serveSink(t, Limits{})
	c := f.send("")
	if _, err := io.WriteString(c, txnText(`{"if": [{}`+strings.Repeat(" ", kv.MaxTxnBytes)+"]}")); err != nil {
		t.Fatal(err)
	}
	f.expect(c, http.StatusBadRequest)
}

func TestATransactionThatOnlyReadsWaitsForMemory(t *testing.T) {
	f := serveSink(t, Limits{})
	f.memory = budget.NewMemory(1<<20, 2*kv.MaxInline, 0)
	const spare = budget.SmallValue + 1
	all, _ := f.memory.TryReserve(2*kv.MaxInline-spare, nil)
	reader := f.send(txnText(`{"then": [{"op": "get", "key": "a"}]}`))
	f.until("the read waits", func() bool {
		hold, ok := f.memory.TryReserve(spare, nil) // Nobody passes one who waits.
		hold.Release()
		return !ok
	})
	f.expect(f.send(txnText(`{"then": [{"op": "get", "key": "a"}, {"op": "remove", "key": "a"}]}`)), http.StatusOK)
	if n := f.submitted.Load(); n != 2 {
		t.Fatalf("%d transactions ran for one read and one write", n)
	}
	all.Release()
	f.expect(reader, http.StatusOK)
	if n := f.submitted.Load(); n != 3 {
		t.Errorf("%d transactions ran, so the read has kept its values without room", n)
	}
}

func TestAPipesReadsWaitForMemory(t *testing.T) {
	f := serveSink(t, Limits{})
	f.memory = budget.NewMemory(1<<20, 2*kv.MaxInline, 0)
	all, _ := f.memory.TryReserve(2*kv.MaxInline, nil)
	frames := bufio.NewReader(f.send(upgradeText + string(gets(5))))
	f.until("a read is made", func() bool { return f.submitted.Load() > 0 })
	all.Release()
	response, err := http.ReadResponse(frames, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	for range 5 {
		var reply rpc.Reply
		if err := rpc.ReadFrame(frames, &reply); err != nil || len(reply.Result.Value) != len(large) {
			t.Fatalf("%d bytes, %q, %v", len(reply.Result.Value), reply.Failure.Code, err)
		}
	}
	f.until("all memory is back", func() bool {
		hold, ok := f.memory.TryReserve(2*kv.MaxInline, nil)
		hold.Release()
		return ok
	})
}
