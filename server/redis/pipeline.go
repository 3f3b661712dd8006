package redis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/kringle/kringle/kv"
)

// A connection is not read while it is past one of these limits.
const (
	// maxUnfinished values of kv.MaxInline and a full backlog fit in MaxMemory,
	// so that a client alone is slowed down and not dropped.
	maxUnfinished = 128
	// memberBacklog is generous because many clients write a whole pipeline
	// before they read the first reply.
	memberBacklog   = 64 << 20
	strangerBacklog = 8 << 10
	// callOverhead is the memory that a call costs beside its words and reply.
	callOverhead = 256
)

// call is one command on its way to a reply.
type call struct {
	// A command is one op, whose outcome format words; or it is run, which may
	// block; or it has its reply from the start.
	op     kv.Op
	format func(kv.Result, error) reply
	run    func(context.Context) reply
	reply  reply
	// pour, if set, writes the reply instead.
	pour func(*bufio.Writer) error
	// keys are those that the command reads or writes.
	keys []string
	key  [1]string
	// alone makes the command follow all earlier ones and precede all later ones.
	alone bool

	resp3    bool
	finished bool
	cost     int
	// waits counts the earlier calls that must finish first, and followers are
	// the later ones that wait for this one.
	waits     int
	followers []*call
	next      *call
}

// answer is a command that needs nothing from the store.
func answer(r reply) *call { return &call{reply: r, finished: true} }

// submit is a command that is one operation. It takes no goroutine.
func submit(op kv.Op, format func(kv.Result, error) reply) *call {
	k := &call{op: op, format: format, key: [1]string{op.Key}}
	k.keys = k.key[:]
	return k
}

// task is a command of several steps on the given keys.
func task(run func(context.Context) reply, keys ...string) *call {
	return &call{run: run, keys: append([]string(nil), keys...)}
}

// barrier is a command that reads all keys.
func barrier(run func(context.Context) reply) *call { return &call{run: run, alone: true} }

// pipeline is a connection's calls, in the order in which they came.
type pipeline struct {
	mu sync.Mutex
	// room wakes the reader, news the writer, and turn the GETs of large values.
	room, news, turn sync.Cond
	head, tail       *call
	// latest has each key's last unfinished call.
	latest     map[string]*call
	unfinished int
	streams    int
	held       int
	inputEnded bool
	aborted    bool
}

// awaitRoom reports whether to read another command.
func (c *conn) awaitRoom() bool {
	backlog := strangerBacklog
	if c.member.Load() {
		backlog = memberBacklog
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.aborted && (c.unfinished >= maxUnfinished || c.held >= backlog) {
		c.room.Wait()
	}
	return !c.aborted
}

func (c *conn) enqueue(k *call) {
	extra := callOverhead + k.reply.size()
	k.resp3, k.cost = c.resp3, c.in.cost+extra
	c.mu.Lock()
	for k.alone && c.unfinished > 0 && !c.aborted {
		c.room.Wait()
	}
	if c.aborted {
		c.mu.Unlock()
		return
	}
	c.hold(extra)
	if c.head == nil {
		c.head = k
	} else {
		c.tail.next = k
	}
	c.tail = k
	for _, key := range k.keys {
		if earlier := c.latest[key]; earlier != nil && earlier != k {
			earlier.followers = append(earlier.followers, k)
			k.waits++
		}
		c.latest[key] = k
	}
	if k.finished {
		c.news.Signal()
	} else {
		c.unfinished++
	}
	free := !k.finished && k.waits == 0
	c.mu.Unlock()

	switch {
	case free && k.run != nil && !k.alone:
		go c.start(k)
	case free:
		c.start(k)
	}
}

func (c *conn) start(k *call) {
	if k.run != nil {
		c.finish(k, k.run(c.ctx))
		return
	}
	c.store.Submit(k.op, func(r kv.Result, err error) {
		if k.op.Inline && errors.Is(err, kv.ErrTooLarge) {
			go c.getLarge(k)
			return
		}
		c.finish(k, k.format(r, err))
	})
}

// finish may run on the peer's event loop, so it never waits.
func (c *conn) finish(k *call, r reply) {
	size := r.size()
	c.mu.Lock()
	k.reply, k.finished = r, true
	k.cost += size
	c.hold(size)
	for _, key := range k.keys {
		if c.latest[key] == k {
			delete(c.latest, key)
		}
	}
	for _, follower := range k.followers {
		if follower.waits--; follower.waits == 0 && !c.aborted {
			go c.start(follower)
		}
	}
	k.followers = nil
	c.unfinished--
	c.room.Signal()
	if k == c.head {
		c.news.Signal()
	}
	c.mu.Unlock()
	c.server.shed()
}

// awaitReplies takes the finished calls from the front, as a list. It returns
// nil when there will be no more.
func (c *conn) awaitReplies() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.head == nil || !c.head.finished {
		if c.aborted || c.head == nil && c.inputEnded {
			return nil
		}
		c.news.Wait()
	}
	first, last := c.head, c.head
	for last.next != nil && last.next.finished {
		last = last.next
	}
	if c.head, last.next = last.next, nil; c.head == nil {
		c.tail = nil
	}
	c.turn.Broadcast()
	return first
}

func (c *conn) endInput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inputEnded = true
	c.news.Signal()
}

// abort ends the connection now. Commands that have not started never do.
func (c *conn) abort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold(-c.held)
	c.aborted = true
	c.cancel()
	c.room.Signal()
	c.news.Signal()
	c.turn.Broadcast()
}

// hold counts memory against the connection and the server. It needs c.mu.
func (c *conn) hold(bytes int) {
	if !c.aborted {
		c.held += bytes
		c.server.held.Add(int64(bytes))
	}
}

func (c *conn) charge(bytes int) {
	c.mu.Lock()
	c.hold(bytes)
	c.mu.Unlock()
	c.server.shed()
}

func (c *conn) release(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold(-bytes)
	c.room.Signal()
}

func (c *conn) holding() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held
}

var errDropped = fmt.Errorf("%w: the connection was dropped", kv.ErrUnavailable)

// borrow charges for memory that a few bytes of input ask for, before it is
// taken. It reports whether the connection has survived that.
func (c *conn) borrow(bytes int) bool {
	c.charge(bytes)
	return c.ctx.Err() == nil
}
