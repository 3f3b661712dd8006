package redis

import (
	"bufio"
	"context"
	"errors"
	"unsafe"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

// callOverhead is the memory that a call costs beside its words and reply.
const callOverhead = 384

// call is one command on its way to a reply. It is one of four things: finished from the
// start; an op, whose outcome format words; a function of a view; or one that runs alone.
// The first three work alike by themselves, in a pipeline, in MULTI and in a script.
type call struct {
	op     kv.Op
	format func(kv.Result, error) resp.Reply

	run func(*view) resp.Reply
	// reads lists what run is likely to read, so that it can be fetched together.
	reads []read
	// appendWritten, if set, adds keys that run may write without reading them.
	appendWritten func([]read) []read
	writes        bool
	// scripted says that run may read any key.
	scripted bool
	// publishes says that the command is PUBLISH.
	publishes bool
	// inline leaves values over kv.MaxInline to oversized.
	inline bool

	alone func(context.Context) resp.Reply
	// oversized, if set, does the command another way when the store cannot do it at once.
	oversized func(context.Context) resp.Reply

	reply resp.Reply
	// pour, if set, writes the reply instead.
	pour func(*bufio.Writer) error

	resp3 bool
	// pushed says that the reply answers no command, and shared that it holds a message.
	pushed, shared bool
	// started says that op is with the store, and taken that the call has left the queue.
	started, finished, taken bool
	// cost is what the connection is charged for it, and room is its value's share of the process.
	cost int
	room *budget.Hold
}

// read is a Get or Stat of a key.
type read struct {
	kind kv.Kind
	key  string
}

func readsOf(kind kv.Kind, keys ...string) []read {
	reads := make([]read, len(keys))
	for i, key := range keys {
		reads[i] = read{kind, key}
	}
	return reads
}

// answer is a command that needs nothing from the store.
func answer(r resp.Reply) *call { return &call{reply: r, finished: true} }

// submit is a command that is one operation. By itself it takes no goroutine.
func submit(op kv.Op, format func(kv.Result, error) resp.Reply) *call {
	return &call{op: op, format: format, writes: op.Kind != kv.Get && op.Kind != kv.Stat}
}

// update is a command that reads one key, and then perhaps writes it.
func update(kind kv.Kind, key string, decide func(old state) (*kv.Op, resp.Reply)) *call {
	return &call{reads: readsOf(kind, key), writes: true, run: func(v *view) resp.Reply {
		write, reply := decide(v.read(kind, key))
		if write != nil {
			op := *write
			op.Key = key
			v.write(op)
		}
		return reply
	}}
}

// alone is a command that follows all earlier ones, and is part of no transaction.
func alone(run func(context.Context) resp.Reply) *call { return &call{alone: run} }

// apply runs the call against a view.
func (k *call) apply(v *view) resp.Reply {
	switch {
	case k.finished:
		return k.reply
	case k.run != nil:
		return k.run(v)
	}
	return k.format(v.do(k.op))
}

// appendReads adds what the call is likely to read.
func (k *call) appendReads(reads []read) []read {
	if kind, needed := readFor(k.op); k.format != nil && needed {
		return append(reads, read{kind, k.op.Key})
	}
	return append(reads, k.reads...)
}

// appendKeys adds all keys that the call is known to use.
func (k *call) appendKeys(keys []read) []read {
	switch {
	case k.finished:
		return keys
	case k.format != nil:
		return append(keys, read{kv.Stat, k.op.Key})
	case k.appendWritten != nil:
		keys = k.appendWritten(keys)
	}
	return append(keys, k.reads...)
}

// bytesOf spares a copy of each value. Nobody may change the bytes.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// stringOf is for bytes that nobody changes afterwards.
func stringOf(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

var (
	badSyntax  = resp.Errorf("ERR syntax error")
	notInteger = resp.Errorf("ERR value is not an integer or out of range")
)

// failed words an error of the store. It avoids TRYAGAIN and the like, on which
// some clients send a whole pipeline again, with the commands that were done.
func failed(err error) resp.Reply {
	switch {
	case errors.Is(err, kv.ErrUnknown):
		return resp.Errorf("UNKNOWN %v", err)
	case errors.Is(err, kv.ErrUnavailable), errors.Is(err, kv.ErrDiskFull):
		return resp.Errorf("NOTDONE %v", err)
	case errors.Is(err, kv.ErrNotNumber):
		return notInteger
	case errors.Is(err, kv.ErrOverflow):
		return resp.Errorf("ERR increment or decrement would overflow")
	case errors.Is(err, kv.ErrDenied):
		return resp.Errorf("NOPERM %v", err)
	case errors.Is(err, errTooMuch):
		return tooLarge
	}
	return resp.Errorf("ERR %v", err)
}

// unmet reports whether a write did nothing because the key was not as required.
func unmet(err error) bool {
	return errors.Is(err, kv.ErrCondition) || errors.Is(err, kv.ErrNotFound)
}
