package redis

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// puppet is a store whose operations end when and how the test says.
type puppet struct {
	Peer
	t       *testing.T
	started chan operation
}

type operation struct {
	kv.Op
	done func(kv.Result, error)
}

func newPuppet(t *testing.T) *puppet {
	return &puppet{t: t, started: make(chan operation, fanOut)}
}

func (s *puppet) Submit(op kv.Op, done func(kv.Result, error)) { s.started <- operation{op, done} }

func (s *puppet) Do(_ context.Context, op kv.Op) (result kv.Result, err error) {
	ended := make(chan struct{})
	s.Submit(op, func(r kv.Result, e error) { result, err = r, e; close(ended) })
	<-ended
	return result, err
}

// Transact is one operation on the key "txn", and each Get finds what that does.
func (s *puppet) Transact(ctx context.Context, txn kv.Txn) (kv.TxnResult, error) {
	result, err := s.Do(ctx, kv.Op{Key: "txn", Delta: int64(len(txn.Then))})
	if err != nil {
		return kv.TxnResult{}, err
	}
	return kv.TxnResult{Results: slices.Repeat([]kv.Result{result}, len(txn.Then))}, nil
}

func (s *puppet) Hold(ctx context.Context, _ []string, decide func() kv.Txn) (kv.TxnResult, error) {
	if txn := decide(); len(txn.Then) > 0 {
		return s.Transact(ctx, txn)
	}
	return kv.TxnResult{}, nil
}

func (s *puppet) HandleAsk(string, ring.Role, func(context.Context, []byte) []byte) {}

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

func TestLoneCommandsAreOneOperationAndPipelinesOneTransaction(t *testing.T) {
	store := newPuppet(t)
	p := serve(t, Config{Store: store}).member(t)
	for command, want := range map[string]string{"SET k v EX 1": "+OK", "GET k": "$v", "INCR k": ":0", "DEL k": ":0"} {
		p.send(command)
		store.next("k").finds("v")
		p.replies(want)
	}
	p.send("SET a 1", "PING", "SET b 2", "INCR a", "GET b")
	store.next("a").finds("")
	store.next("b").finds("")
	if txn := store.next("txn"); txn.Delta != 2 {
		t.Errorf("the transaction has %d writes", txn.Delta)
	} else {
		txn.finds("")
	}
	p.replies("+OK", "+PONG", "+OK", ":2", "$2")
	p.send("GET a", "GET b")
	store.next("txn").finds("v")
	p.replies("$v", "$v")
}

func TestPipelineGoesOneByOneInAnOldRing(t *testing.T) {
	store := newPuppet(t)
	p := serve(t, Config{Store: store}).member(t)
	tooNew := fmt.Errorf("%w: %w", kv.ErrUnavailable, kv.ErrTooNew)
	p.send("SET a 1", "SET b 2")
	store.next("txn").done(kv.Result{}, tooNew)
	store.next("a").finds("")
	store.next("b").finds("")
	p.replies("+OK", "+OK")

	p.send("DEL a b")
	store.next("a").finds("")
	store.next("b").finds("")
	store.next("txn").done(kv.Result{}, tooNew)
	store.next("a").finds("")
	store.next("a").finds("")
	store.next("b").done(kv.Result{}, kv.ErrUnavailable)
	p.replies("-UNKNOWN some of the keys are removed...")
}

func TestUnreachableKeyFailsOnlyItsOwnCommands(t *testing.T) {
	store := newPuppet(t)
	p := serve(t, Config{Store: store}).member(t)
	p.send("SET a 1", "SET lost 1", "MSET a 2 lost 2", "MULTI", "SET a 3", "SET lost 3", "EXEC", "SET b 1")
	store.next("txn").done(kv.Result{}, kv.ErrUnavailable)
	store.next("a").finds("")
	store.next("lost").done(kv.Result{}, kv.ErrUnavailable)
	store.next("b").done(kv.Result{}, kv.ErrNotFound)
	store.next("txn").finds("")
	p.replies("+OK", "-NOTDONE...", "-NOTDONE...", "+OK", "+QUEUED", "+QUEUED", "-NOTDONE...", "+OK")

	p.send("GET a", "GET lost", "GET b")
	store.next("txn").done(kv.Result{}, kv.ErrUnavailable)
	store.next("a").finds("")
	store.next("lost").done(kv.Result{}, kv.ErrUnavailable)
	store.next("b").finds("")
	again := store.next("txn")
	if again.Delta != 2 {
		t.Errorf("the second transaction reads %d keys", again.Delta)
	}
	again.finds("v")
	p.replies("$v", "-NOTDONE...", "$v")

	// With no key to blame, nothing is tried again.
	p.send("SET a 1", "SET b 1")
	store.next("txn").done(kv.Result{}, kv.ErrUnavailable)
	store.next("a").finds("")
	store.next("b").finds("")
	p.replies("-NOTDONE...", "-NOTDONE...")

	p.send("SET a 1", "SET b 1")
	store.next("txn").done(kv.Result{}, kv.ErrUnknown)
	p.replies("-UNKNOWN...", "-UNKNOWN...")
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
		{"MGET k l", []error{kv.ErrUnavailable}, "-NOTDONE not done"},
		{"EXISTS k", []error{kv.ErrUnavailable}, "-NOTDONE not done"},
		{"SET k v", []error{kv.ErrDiskFull}, "-NOTDONE disk full"},
		{"SET k v NX", []error{kv.ErrUnknown}, "-UNKNOWN outcome unknown"},
		{"INCR k", []error{kv.ErrDenied}, "-NOPERM not allowed"},
		{"APPEND k v", []error{kv.ErrUnavailable}, "-NOTDONE not done"},
		{"APPEND k v", []error{nil, kv.ErrUnknown}, "-UNKNOWN outcome unknown"},
		{"APPEND k v", []error{nil, kv.ErrCondition, nil, nil}, ":1"},
		{"DEL k l", []error{nil, kv.ErrUnavailable}, "-NOTDONE not done"},
		{"DEL k l", []error{nil, nil, kv.ErrUnknown}, "-UNKNOWN outcome unknown"},
		{"EVAL pcall(redis.call,'get','k')return(1) 0", []error{kv.ErrUnavailable}, "-NOTDONE not done"},
	} {
		p.send(c.command)
		for _, err := range c.outcomes {
			(<-store.started).done(kv.Result{Version: 7}, err)
		}
		p.replies(c.want)
	}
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
	server.member(t).send("GET k")
	store.next("k").done(kv.Result{Value: make([]byte, 32<<20)}, nil)
	if held := server.held.Load(); held > server.cfg.MaxMemory {
		t.Fatalf("clients hold %d bytes", held)
	}
}

// logLines is a log that a test can wait for.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func newLog() (logLines, *slog.Logger) {
	lines := make(logLines, 100)
	return lines, slog.New(slog.NewTextHandler(lines, nil))
}

// expect takes one line for each reason, in any order.
func (l logLines) expect(t *testing.T, reasons ...string) {
	t.Helper()
	var all string
	for range reasons {
		select {
		case line := <-l:
			all += line
		case <-time.After(patience):
		}
	}
	for _, reason := range reasons {
		if !strings.Contains(all, reason) {
			t.Errorf("the log lacks %q:\n%s", reason, all)
		}
	}
}

func TestClientWithTheMostMemoryIsDropped(t *testing.T) {
	store := newPuppet(t)
	log, logger := newLog()
	server := serve(t, Config{Store: store, Logger: logger, MaxMemory: 4 << 20, Patience: time.Hour})
	modest := server.member(t)
	modest.send("GET k")
	waiting := store.next("k")
	hog(t, server, store)
	eventually(t, "the hog is gone", func() bool { return server.Stats().Clients == 1 })
	waiting.finds("v")
	modest.replies("$v")
	log.expect(t, "the most memory")
}

func TestPatienceEnds(t *testing.T) {
	t.Parallel()
	store := newPuppet(t)
	log, logger := newLog()
	server := serve(t, Config{Store: store, Logger: logger, Patience: 5 * time.Second})
	idle, stranger := server.member(t), server.stranger(t)
	hog(t, server, store)
	stranger.replies("closed")
	eventually(t, "the hog is gone", func() bool { return server.Stats().Clients == 1 })
	idle.expect("PING", "+PONG")
	log.expect(t, "stopped reading", "not shown the token in time")
}

func TestNewcomersDisplaceStrangersAndIdlers(t *testing.T) {
	log, logger := newLog()
	server := serve(t, Config{Store: newPuppet(t), Logger: logger, MaxClients: 2})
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
	log.expect(t, "too many clients; close some", "was idle", "was idle")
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
