package api

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/codec"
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

	busyInput, busyBuffer = 2 << 10, 32 << 10

	switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + rpc.Protocol + "\r\n" +
		rpc.ExtendedHeader + ": true\r\n\r\n"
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
	if !s.lasting.TryAcquire(1) {
		return errNoFiles
	}
	defer s.lasting.Release(1)
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, switching); err == nil {
		p := newPipe(s, s.storeOf(r), conn)
		p.extended = r.Header.Get(rpc.ExtendedHeader) != ""
		early, _ := buffered.Peek(buffered.Reader.Buffered())
		buffered.Reader.Reset(io.MultiReader(bytes.NewReader(bytes.Clone(early)), p))
		p.serve(context.WithoutCancel(r.Context()), buffered.Reader)
	}
	return nil
}

// pipe serves the calls of one connection, with one goroutine that reads and one
// that writes.
type pipe struct {
	server *Server
	store  kv.Database
	conn   net.Conn
	client *budget.Client
	out    *rpc.Outbox
	// extended tells that the client takes the fields of a reply that the first release lacks.
	extended bool
	// reading ends when the pipe takes no more calls.
	reading context.Context
	// waiting counts the calls that wait for other calls.
	waiting sync.WaitGroup
	// holds has a channel for the decision of each hold, by its number.
	holds sync.Map

	mu   sync.Mutex
	room sync.Cond
	// calls counts those that are not answered yet, and bytes their values.
	calls, bytes int
	// usual is the size of the latest values read. A get counts as that many bytes,
	// so that few replies overflow and are read twice.
	usual int
	// unsent holds the memory of the replies in out.
	unsent []unsent
}

// unsent is the memory of the reply that starts at offset.
type unsent struct {
	offset int64
	hold   *budget.Hold
}

func newPipe(s *Server, store kv.Database, conn net.Conn) *pipe {
	p := &pipe{server: s, store: store, conn: conn, out: rpc.NewOutbox()}
	p.room.L = &p.mu
	return p
}

func (p *pipe) serve(ctx context.Context, frames *bufio.Reader) {
	var writer sync.WaitGroup
	writer.Go(func() {
		if p.out.Run(p.conn, p.wrote) != nil {
			p.conn.Close()
		}
	})
	var stopReading context.CancelFunc
	p.client = clientOf(ctx)
	p.reading, stopReading = context.WithCancel(ctx)
	forget := context.AfterFunc(p.server.stopping, func() {
		stopReading()
		_ = p.conn.SetReadDeadline(time.Now())
	})
	for request := new(rpc.Request); p.next(frames, request); {
		request.Op.Value = nil
		// Only a client that sends many calls at once is worth a larger buffer.
		if frames.Buffered() > busyInput && frames.Size() < busyBuffer {
			frames = bufio.NewReaderSize(frames, busyBuffer)
		}
	}
	forget()
	stopReading()

	p.waiting.Wait()
	p.mu.Lock()
	for p.calls > 0 {
		p.room.Wait()
	}
	p.mu.Unlock()
	p.out.Add(&rpc.Reply{ID: rpc.Goodbye})
	p.out.Close()
	writer.Wait()
	for _, u := range p.unsent {
		u.hold.Release()
	}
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

// next reads a call into request and starts it. It reports whether more may follow.
func (p *pipe) next(frames *bufio.Reader, request *rpc.Request) bool {
	size, err := rpc.ReadSize(frames, rpc.MaxRequest)
	if err != nil {
		return false
	}
	p.awaitRoom()
	hold, refusal := p.server.reserve(p.reading, int64(size))
	body := make([]byte, size)
	p.client.Begin()
	n, err := io.ReadFull(frames, body)
	p.client.End(n)
	if err != nil || codec.Decode(body, request) != nil || !p.out.Open() || p.server.stopping.Err() != nil {
		hold.Release()
		return false
	}
	if refusal != nil {
		p.reply(request.ID, kv.Result{}, refusal, nil)
		return true
	}
	p.start(request.ID, request.Op, hold)
	return true
}

func (p *pipe) awaitRoom() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.calls >= pipeCalls || p.bytes >= pipeBytes || p.out.Backlog() >= pipeBacklog {
		p.room.Wait()
	}
}

// reply queues an answer. hold is released once that is written.
func (p *pipe) reply(id uint64, result kv.Result, err error, hold *budget.Hold) {
	reply := rpc.Reply{ID: id, Result: result, Extended: p.extended}
	if err != nil {
		reply.Failure = *rpc.ErrorOf(err)
	}
	if hold == nil {
		p.out.Add(&reply)
	} else {
		p.mu.Lock()
		p.unsent = append(p.unsent, unsent{p.out.Add(&reply), hold})
		p.mu.Unlock()
	}
	p.out.Kick()
}

func (p *pipe) wrote() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.unsent) > 0 && p.unsent[0].offset < p.out.Written() {
		p.unsent[0].hold.Release()
		p.unsent = p.unsent[1:]
	}
	p.room.Signal()
}
