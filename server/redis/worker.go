package redis

import (
	"bufio"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/kv"
)

// A run is pipelined commands that take effect as one transaction, and so in order.
const (
	maxRun      = 1024
	maxRunBytes = 4 << 20
)

// writers are shared, since few connections write at any moment.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// worker runs a connection's calls in order, and writes their replies.
type worker struct {
	*conn
	// runLimit falls when a run cannot be one transaction, and grows back.
	runLimit int
	// resp3 is the protocol of the latest reply, which messages follow.
	resp3     bool
	answering []*call
	// deadlineSet is when the deadline for writing was last moved.
	deadlineSet time.Time
}

func (c *conn) work() {
	w := &worker{conn: c, runLimit: maxRun}
	for calls := c.awaitCalls(); calls != nil; calls = c.awaitCalls() {
		if n := w.execute(calls); n > 0 {
			w.answering = c.take(w.answering[:0], n)
			w.answer()
			clear(w.answering)
		}
	}
}

// execute works on the first calls, and returns how many have their replies now.
func (w *worker) execute(calls []*call) int {
	first, n := calls[0], 1
	if first.finished {
		for n < min(len(calls), maxRun) && calls[n].finished {
			n++
		}
		return n
	}
	if first.alone != nil {
		first.reply = first.alone(w.ctx)
		w.finish(first)
		return 1
	}
	run := w.runOf(calls)
	if len(run) == 1 {
		w.runLimit = min(2*w.runLimit, maxRun)
		w.executeOne(first)
		return 0
	}
	err := w.transact(run...)
	if err != nil && divisible(err) {
		w.runLimit = len(run) / 2
		return 0
	}
	w.runLimit = min(2*w.runLimit, maxRun)
	if err != nil {
		w.fail(run, err)
		return 0
	}
	w.finish(run...)
	return len(run)
}

// fail finishes the calls of a run that its error concerns. The others run again.
func (w *worker) fail(run []*call, err error) {
	if !errors.Is(err, kv.ErrUnknown) {
		if some := w.unreachable(run); len(some) > 0 {
			run = some
		}
	}
	for _, k := range run {
		if !k.finished {
			k.reply = failed(err)
		}
	}
	w.finish(run...)
}

// runOf returns the run with which calls start. Its last call is unfinished, as its first is.
func (w *worker) runOf(calls []*call) []*call {
	n, size := 1, calls[0].cost
	for i := 1; i < min(len(calls), w.runLimit) && calls[i].alone == nil; i++ {
		size += calls[i].cost
		if size > maxRunBytes {
			break
		}
		if !calls[i].finished {
			n = i + 1
		}
	}
	return calls[:n]
}

func (w *worker) executeOne(k *call) {
	if k.format != nil {
		k.started = true
		w.start(k)
		return
	}
	w.complete(k)
	w.finish(k)
}

// complete runs one call as a transaction, and sets its reply.
func (c *conn) complete(k *call) {
	switch err := c.transact(k); {
	case err == nil:
	case k.oversized != nil && (errors.Is(err, kv.ErrTooLarge) || errors.Is(err, kv.ErrTooNew)):
		k.reply = k.oversized(c.ctx)
	default:
		k.reply = failed(err)
	}
}

// start submits a lone operation. Its end wakes the worker.
func (c *conn) start(k *call) {
	var expected *budget.Hold
	if k.op.Kind == kv.Get {
		expected, _ = budget.Values.Expect(c.ctx) // It fails only once the connection has ended.
	}
	c.store.Submit(k.op, func(r kv.Result, err error) {
		if k.op.Kind == kv.Get {
			budget.Values.Found(expected, int64(len(r.Value)))
		}
		if k.op.Inline && errors.Is(err, kv.ErrTooLarge) {
			c.retryAlone(k)
			return
		}
		k.reply = k.format(r, err)
		c.finish(k)
	})
}

func (w *worker) answer() {
	out := writers.Get().(*bufio.Writer)
	out.Reset(w)
	var err error
	freed, messages := 0, 0
	for _, k := range w.answering {
		if !k.pushed {
			w.resp3 = k.resp3
		}
		if k.pour == nil {
			k.reply.Encode(out, w.resp3)
		} else {
			err = k.pour(out)
		}
		freed += k.cost
		if k.shared {
			messages++
		}
		if err != nil {
			break
		}
	}
	err = errors.Join(err, out.Flush())
	out.Reset(nil)
	writers.Put(out)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		w.drop("it has stopped reading its replies")
	case err != nil:
		w.abort()
	}
	w.written(freed, messages)
}

// Write fails when the client stops reading, but not when a slow one takes long over a large value.
func (w *worker) Write(p []byte) (written int, err error) {
	patience := w.server.cfg.Patience
	for written < len(p) && err == nil {
		if now := time.Now(); now.Sub(w.deadlineSet) > patience/32 {
			w.deadlineSet = now
			w.answered.Store(now.UnixNano())
			_ = w.socket.SetWriteDeadline(now.Add(patience))
		}
		var n int
		n, err = w.socket.Write(p[written:min(len(p), written+256<<10)])
		written += n
	}
	return written, err
}
