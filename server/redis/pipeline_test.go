package redis

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
)

// puppet is a store whose operations end when and how the test says.
type puppet struct {
	kv.Store
	t       *testing.T
	started chan operation
}

type operation struct {
	kv.Op
	done func(kv.Result, error)
}

func newPuppet(t *testing.T) *puppet {
	return &puppet{t: t, started: make(chan operation, 2*maxUnfinished)}
}

func (s *puppet) Submit(op kv.Op, done func(kv.Result, error)) { s.started <- operation{op, done} }

func (s *puppet) Do(_ context.Context, op kv.Op) (result kv.Result, err error) {
	ended := make(chan struct{})
	s.Submit(op, func(r kv.Result, e error) { result, err = r, e; close(ended) })
	<-ended
	return result, err
}

// next returns the next operation to start, which must be on key.
func (s *puppet) next(key string) operation {
	s.t.Helper()
	select {
	case op := <-s.started:
		if op.Key != key {
			s.t.Fatalf("an operation on %q started, want one on %q", op.Key, key)
		}
		return op
	case <-time.After(patience):
		s.t.Fatalf("no operation on %q started", key)
		return operation{}
	}
}

func (op operation) finds(value string) { op.done(kv.Result{Value: []byte(value), Version: 7}, nil) }

func TestPipelineIsConcurrentButOrderedPerKey(t *testing.T) {
	store := newPuppet(t)
	p := serve(t, Config{Store: store}).member(t)
	p.send("SET a 1", "GET a", "GET b", "MGET b a b", "PING", "GET c")
	setA, getB, getC := store.next("a"), store.next("b"), store.next("c")
	getC.finds("C")
	getB.finds("B")
	setA.finds("")
	store.next("a").finds("1")
	for _, key := range []string{"b", "a", "b"} {
		store.next(key).finds(key)
	}
	p.replies("+OK", "$1", "$B", "*[$b $a $b]", "+PONG", "$C")
}

func TestErrorsTellNotDoneFromUnknown(t *testing.T) {
	store := newPuppet(t)
	p := serve(t, Config{Store: store}).member(t)
	for _, c := range []struct {
		command  string
		outcomes []error
		want     string
	}{
		{"GET k", []error{kv.ErrUnavailable}, "-NOTDONE not done"},
		{"MGET k k", []error{kv.ErrNotFound, kv.ErrUnavailable}, "-NOTDONE not done"},
		{"EXISTS k", []error{kv.ErrUnavailable}, "-NOTDONE not done"},
		{"SET k v", []error{kv.ErrDiskFull}, "-NOTDONE disk full"},
		{"SET k v NX", []error{kv.ErrUnknown}, "-UNKNOWN outcome unknown"},
		{"INCR k", []error{kv.ErrDenied}, "-NOPERM not allowed"},
		{"APPEND k v", []error{kv.ErrUnavailable}, "-NOTDONE not done"},
		{"APPEND k v", []error{nil, kv.ErrUnknown}, "-UNKNOWN outcome unknown"},
		{"APPEND k v", []error{nil, kv.ErrCondition, nil, nil}, ":1"},
		{"DEL k k", []error{kv.ErrUnavailable, kv.ErrUnavailable}, "-NOTDONE not done"},
		{"DEL k k", []error{kv.ErrUnavailable, kv.ErrUnknown}, "-UNKNOWN outcome unknown"},
		{"DEL k k", []error{kv.ErrUnavailable, nil}, "-UNKNOWN outcome unknown: 1 of the keys are removed..."},
	} {
		p.send(c.command)
		for _, err := range c.outcomes {
			store.next("k").done(kv.Result{Version: 7, Existed: true}, err)
		}
		p.replies(c.want)
	}
}

func TestPipelineIsBounded(t *testing.T) {
	store := newPuppet(t)
	server := serve(t, Config{Store: store})
	p := server.member(t)
	for i := range maxUnfinished + 1 {
		p.send(fmt.Sprint("GET ", i))
	}
	var started []operation
	for i := range maxUnfinished {
		started = append(started, store.next(fmt.Sprint(i)))
	}
	server.member(t).send("GET other")
	store.next("other").finds("")
	started[5].finds("")
	store.next(fmt.Sprint(maxUnfinished))
}

func TestWholePipelineBeforeTheFirstRead(t *testing.T) {
	p := serve(t, Config{Store: newPuppet(t)}).member(t)
	const n = 1000 // 16 MB each way, more than sockets buffer.
	word := strings.Repeat("w", 16<<10)
	p.raw(strings.Repeat(encode("ECHO", word), n))
	if err := p.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	for range n {
		p.replies("$" + word)
	}
	p.replies("closed")
}

// hog asks for 32 MiB and reads none of it.
func hog(t *testing.T, server *Server, store *puppet) {
	p, value := server.member(t), make([]byte, 1<<20)
	var started []operation
	for i := range 32 {
		p.send(fmt.Sprint("GET ", i))
		started = append(started, store.next(fmt.Sprint(i)))
	}
	for _, op := range started {
		op.done(kv.Result{Value: value}, nil)
		if held := server.held.Load(); held > server.cfg.MaxMemory {
			t.Fatalf("clients hold %d bytes", held)
		}
	}
}

func TestClientWithTheMostMemoryIsDropped(t *testing.T) {
	store := newPuppet(t)
	server := serve(t, Config{Store: store, MaxMemory: 4 << 20, Patience: time.Hour})
	modest := server.member(t)
	modest.send("GET k")
	waiting := store.next("k")
	hog(t, server, store)
	eventually(t, "the hog is gone", func() bool { return server.Stats().Clients == 1 })
	waiting.finds("v")
	modest.replies("$v")
}

func TestPatienceEnds(t *testing.T) {
	t.Parallel()
	store := newPuppet(t)
	server := serve(t, Config{Store: store, Patience: 5 * time.Second})
	idle, stranger := server.member(t), server.stranger(t)
	hog(t, server, store)
	stranger.replies("closed")
	eventually(t, "the hog is gone", func() bool { return server.Stats().Clients == 1 })
	idle.expect("PING", "+PONG")
}

func TestNewcomersDisplaceStrangersAndIdlers(t *testing.T) {
	server := serve(t, Config{Store: newPuppet(t), MaxClients: 2})
	first, stranger := server.member(t), server.stranger(t)
	second := server.member(t)
	stranger.replies("closed")
	server.stranger(t).replies("-ERR max number of clients reached", "closed")

	server.each(func(c *conn) {
		if c.id == 1 {
			c.answered.Add(-int64(time.Hour))
		}
	})
	server.member(t)
	first.replies("closed")
	second.expect("PING", "+PONG")
}

func TestStrangersGetLittleRoom(t *testing.T) {
	p := serve(t, Config{Store: newPuppet(t)}).stranger(t)
	p.raw(encode("SET", "k", strings.Repeat("v", 10_000)) + "*2\r\n$4\r\nAUTH\r\n$1000000\r\n")
	p.replies("-NOAUTH...", "-ERR Protocol error: invalid bulk length", "closed")
}

func TestShutdownAnswersWhatIsUnderWay(t *testing.T) {
	store := newPuppet(t)
	server := serve(t, Config{Store: store})
	idle, p := server.member(t), server.member(t)
	p.send("SET k v")
	op := store.next("k")
	go server.Shutdown(t.Context())
	idle.replies("closed")
	op.finds("")
	p.replies("+OK", "closed")
}
