package api

import (
	"context"
	"errors"
	"slices"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

var errStreamed = &rpc.Error{Code: rpc.Streamed}

// start begins a call, whose frame has the memory of hold.
func (p *pipe) start(id uint64, op kv.Op, hold *budget.Hold) {
	var err error
	switch op.Kind {
	case rpc.TxnKind:
		txn := new(rpc.FramedTxn)
		if err = codec.Decode(op.Value, txn); err == nil {
			p.startTxn(id, kv.Txn(*txn), op, hold)
		}
	case rpc.LockKind:
		step := new(rpc.FramedLockStep)
		if err = codec.Decode(op.Value, step); err == nil {
			p.startLockStep(id, kv.LeaseOp(*step), hold)
		}
	case rpc.HoldKind:
		keys := new(rpc.FramedKeys)
		if err = codec.Decode(op.Value, keys); err == nil {
			hold.Release()
			p.startHold(id, *keys)
		}
	case rpc.FullKind:
		full := new(rpc.FullOp)
		if err = codec.Decode(op.Value, full); err == nil {
			p.startOp(id, kv.Op(*full), hold)
		}
	default:
		p.startOp(id, op, hold)
	}
	if err != nil {
		hold.Release()
		p.reply(id, kv.Result{}, rpc.Invalidf("this peer does not understand the call; if the client is of a later release, upgrade the peer"), nil)
	}
}

// running is a call that counts towards its pipe's limits.
type running struct {
	size  int
	reads bool
	// hold is the memory of its frame, and expected that of what it reads.
	hold, expected *budget.Hold
}

func (p *pipe) begin(size int, reads bool, hold *budget.Hold) running {
	r := running{size: size, reads: reads, hold: hold}
	if reads {
		// It fails only after the pipe's last call.
		r.expected, _ = p.server.memory.Expect(p.reading)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if reads {
		r.size += p.usual
	}
	p.calls, p.bytes = p.calls+1, p.bytes+r.size
	return r
}

// end follows the reply of a call that has read so many bytes.
func (p *pipe) end(r running, read int) {
	r.hold.Release()
	if r.reads {
		p.server.memory.Found(r.expected, int64(read))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls, p.bytes = p.calls-1, p.bytes-r.size
	if r.reads {
		p.usual += (read - p.usual) / 4
	}
	p.room.Signal()
}

func (p *pipe) startOp(id uint64, op kv.Op, hold *budget.Hold) {
	op.Inline = op.Kind == kv.Get
	call := p.begin(len(op.Value), op.Kind == kv.Get, hold)
	p.submit(id, op, call, nil)
}

// submit runs an operation. kept is the memory for its value, if that is reserved already.
func (p *pipe) submit(id uint64, op kv.Op, call running, kept *budget.Hold) {
	// The key and Stale are all that a second read needs, and the closure stays small.
	key, stale := op.Key, op.Stale
	p.store.Submit(op, func(result kv.Result, err error) {
		size, hold, fits := len(result.Value), kept, true
		switch {
		case size > rpc.MaxFramed, size > budget.FreeValue && p.out.Backlog() >= pipeOverflow, call.reads && errors.Is(err, kv.ErrTooLarge):
			result, err = kv.Result{}, errStreamed
		case hold == nil:
			hold, fits = p.server.memory.TryReserve(int64(size), p.client)
		}
		if !fits {
			go p.readAgain(id, kv.Op{Key: key, Stale: stale, Inline: true}, call, size)
			return
		}
		p.reply(id, result, err, hold)
		p.end(call, size)
	})
}

// readAgain waits for the memory that a value has lacked, without holding the value.
func (p *pipe) readAgain(id uint64, op kv.Op, call running, size int) {
	p.server.memory.Found(call.expected, int64(size))
	kept, err := p.server.reserve(p.reading, int64(size))
	if err != nil {
		p.reply(id, kv.Result{}, err, nil)
		p.end(call, size)
		return
	}
	p.submit(id, op, call, kept)
}

func (p *pipe) startTxn(id uint64, txn kv.Txn, frame kv.Op, hold *budget.Hold) {
	call := p.begin(len(frame.Value), slices.ContainsFunc(txn.Then, rpc.Reads), hold)
	p.transact(frame.Version, decision{txn, func(result kv.TxnResult, err error) {
		reply := kv.Result{Number: int64(result.Failed)}
		if call.reads && err == nil {
			reply.Value = codec.Append(nil, (*rpc.FramedResults)(&result.Results))
		}
		// What a transaction has read cannot be asked for again, so it is sent in any case.
		kept, _ := p.server.memory.TryReserve(int64(len(reply.Value)), p.client)
		p.reply(id, reply, err, kept)
		p.end(call, len(reply.Value))
	}})
}

func (p *pipe) startLockStep(id uint64, op kv.LeaseOp, hold *budget.Hold) {
	step := func(ctx context.Context) {
		token, err := p.store.Lease(ctx, op)
		p.reply(id, kv.Result{Version: token}, err, nil)
	}
	if op.Wait <= 0 {
		call := p.begin(0, false, hold)
		go func() {
			step(context.Background())
			p.end(call, 0)
		}()
		return
	}
	hold.Release()
	p.aside(id, func() { step(p.reading) })
}

// aside runs a call that waits for other calls, and counts it among the watches. Among the
// calls, the waiters for a lock could keep out its release.
func (p *pipe) aside(id uint64, call func()) {
	if !p.server.watches.TryAcquire(1) {
		p.reply(id, kv.Result{}, busy("watches and waiters"), nil)
		return
	}
	p.waiting.Go(func() {
		defer p.server.watches.Release(1)
		call()
	})
}
