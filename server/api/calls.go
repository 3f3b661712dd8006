package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

const (
	// Past any of these a pipe reads no further, and TCP pushes back on the client.
	pipeCalls   = 1024
	pipeBytes   = 8 << 20
	pipeBacklog = 4 << 20
	// Past pipeOverflow, all but tiny values are left for the client to fetch.
	pipeOverflow = 4 * pipeBacklog
	tinyValue    = 4 << 10

	switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + rpc.Protocol + "\r\n\r\n"
)

// calls turns a connection into a pipe of frames.
func (s *Server) calls(w http.ResponseWriter, r *http.Request) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), rpc.Protocol) {
		return rpc.Invalidf("this route takes only an upgrade to %s", rpc.Protocol)
	}
	if !s.pipes.TryAcquire(1) {
		return busy("pipelined connections")
	}
	defer s.pipes.Release(1)
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, switching); err == nil {
		p := newPipe(s, s.storeOf(r), conn)
		p.serve(io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), p))
	}
	return nil
}

// pipe serves the calls of one connection, with one goroutine that reads and one
// that writes.
type pipe struct {
	server *Server
	store  kv.Store
	conn   net.Conn
	out    *rpc.Outbox

	mu   sync.Mutex
	room sync.Cond
	// calls counts those that are not answered yet, and bytes their values.
	calls, bytes int
	// usual is the size of the latest values read. A get counts as that many bytes,
	// so that few replies overflow and are read twice.
	usual int
}

func newPipe(s *Server, store kv.Store, conn net.Conn) *pipe {
	p := &pipe{server: s, store: store, conn: conn, out: rpc.NewOutbox()}
	p.room.L = &p.mu
	return p
}

func (p *pipe) serve(in io.Reader) {
	var writer sync.WaitGroup
	writer.Go(func() {
		if p.out.Run(p.conn, p.wake) != nil {
			p.conn.Close()
		}
	})
	forget := context.AfterFunc(p.server.stopping, func() { _ = p.conn.SetReadDeadline(time.Now()) })
	frames := bufio.NewReaderSize(in, 32<<10)
	var request rpc.Request
	for rpc.ReadFrame(frames, &request) == nil && p.out.Open() && p.server.stopping.Err() == nil {
		p.start(request.ID, request.Op)
	}
	forget()

	p.mu.Lock()
	for p.calls > 0 {
		p.room.Wait()
	}
	p.mu.Unlock()
	p.out.Add(&rpc.Reply{ID: rpc.Goodbye})
	p.out.Close()
	writer.Wait()
	// Closing with input unread resets the connection, and the goodbye may be lost.
	_ = p.conn.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = io.Copy(io.Discard, p.conn)
}

// Read waits for input no longer than an idle connection may last.
func (p *pipe) Read(b []byte) (int, error) {
	_ = p.conn.SetReadDeadline(time.Now().Add(p.server.http.IdleTimeout))
	if err := p.server.stopping.Err(); err != nil {
		return 0, err
	}
	return p.conn.Read(b)
}

func (p *pipe) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.room.Signal()
}

func (p *pipe) start(id uint64, op kv.Op) {
	size, get := len(op.Value), op.Kind == kv.Get
	p.mu.Lock()
	for p.calls >= pipeCalls || p.bytes >= pipeBytes || p.out.Backlog() >= pipeBacklog {
		p.room.Wait()
	}
	if get {
		size = p.usual
	}
	p.calls, p.bytes = p.calls+1, p.bytes+size
	p.mu.Unlock()

	op.Inline = get
	p.submit(op, func(result kv.Result, err error) {
		reply := rpc.Reply{ID: id, Result: result}
		switch n := len(result.Value); {
		case n > rpc.MaxFramed, n > tinyValue && p.out.Backlog() >= pipeOverflow, get && errors.Is(err, kv.ErrTooLarge):
			reply = rpc.Reply{ID: id, Failure: rpc.Error{Code: rpc.Streamed}}
		case err != nil:
			reply.Failure = *rpc.ErrorOf(err)
		}
		p.out.Add(&reply)
		p.out.Kick()
		p.mu.Lock()
		if p.calls, p.bytes = p.calls-1, p.bytes-size; get {
			p.usual += (len(result.Value) - p.usual) / 4
		}
		p.room.Signal()
		p.mu.Unlock()
	})
}
