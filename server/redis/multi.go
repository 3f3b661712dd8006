package redis

import (
	"context"
	"errors"
	"slices"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

var queued = resp.Status("QUEUED")

// multi is the commands since MULTI.
type multi struct {
	calls []*call
	// cost is what the connection has been charged for them.
	cost int
	// refused says that one was refused, so that none may run.
	refused bool
}

// watch is the keys of WATCH. The reader owns cost and reads, and whoever runs the calls the rest.
type watch struct {
	cost  int
	reads []read

	keys []watched
	// failure is why a key could not be watched.
	failure error
}

type watched struct {
	key     string
	version kv.Version
	// asOf is when an absent key was read.
	asOf uint64
}

// refuse answers a command that is not even planned, and with it fails an open transaction.
func (c *conn) refuse(reply resp.Reply) *call {
	if c.multi != nil {
		c.multi.refused = true
	}
	return answer(reply)
}

// keep takes the memory of the latest command off its call, which is answered sooner.
func (c *conn) keep() (cost int) {
	cost, c.in.cost = c.in.cost, 0
	return cost
}

func (c *conn) enqueue(k *call) *call {
	extra := callOverhead + k.reply.Size()
	if c.multi.cost+c.in.cost+extra > MaxCommand {
		return c.refuse(tooLarge)
	}
	c.in.take(extra)
	c.multi.calls, c.multi.cost = append(c.multi.calls, k), c.multi.cost+c.keep()
	return answer(queued)
}

// endTransaction makes k the call with whose reply the transaction's memory goes.
func (c *conn) endTransaction(k *call) *call {
	if c.multi != nil {
		k.cost += c.multi.cost
	}
	if c.watch != nil {
		k.cost += c.watch.cost
	}
	c.multi, c.watch = nil, nil
	return k
}

func beginMulti(c *conn, _ []string) *call {
	if c.multi != nil {
		return answer(resp.Errorf("ERR MULTI calls can not be nested"))
	}
	c.multi = new(multi)
	return answer(resp.OK)
}

func discard(c *conn, _ []string) *call {
	if c.multi == nil {
		return answer(resp.Errorf("ERR DISCARD without MULTI"))
	}
	return c.endTransaction(answer(resp.OK))
}

func unwatch(c *conn, _ []string) *call {
	if c.multi != nil {
		return answer(resp.OK)
	}
	return c.endTransaction(answer(resp.OK))
}

func watchKeys(c *conn, args []string) *call {
	if c.multi != nil {
		return answer(resp.Errorf("ERR WATCH inside MULTI is not allowed"))
	}
	if c.watch == nil {
		c.watch = new(watch)
	}
	w, keys := c.watch, slices.Clone(args[1:])
	if len(w.reads)+len(keys) > maxKeys {
		return alone(func(context.Context) resp.Reply { return w.fail(errTooManyKeys) })
	}
	w.cost, w.reads = w.cost+c.keep(), append(w.reads, readsOf(kv.Stat, keys...)...)
	return alone(func(ctx context.Context) resp.Reply {
		v := c.newView(ctx)
		v.prefetch(distinct(readsOf(kv.Stat, keys...)))
		for _, key := range keys {
			e := v.entry(key)
			if !e.known {
				return w.fail(v.firstFailure())
			}
			w.keys = append(w.keys, watched{key, e.base, e.AsOf})
		}
		return resp.OK
	})
}

func (w *watch) fail(err error) resp.Reply {
	w.failure = err
	return failed(err)
}

// unchanged reports whether nobody has written a watched key, and has the view depend on that.
func (w *watch) unchanged(v *view) bool {
	if w.failure != nil {
		v.fail(w.failure)
		return false
	}
	for _, old := range w.keys {
		now := v.read(kv.Stat, old.key)
		if now.Version != old.version || v.entry(old.key).changed() {
			return false
		}
		if now.exists || now.AsOf == old.asOf {
			continue
		}
		// The key may have been made and removed again, which only its arc can tell.
		since, err := v.store.Do(v.ctx, kv.Op{Kind: kv.Stat, Key: old.key, AbsentSince: old.asOf})
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			v.fail(err)
		}
		if err == nil || since.Changed {
			return false
		}
	}
	return true
}

func execMulti(c *conn, _ []string) *call {
	m, w := c.multi, c.watch
	switch {
	case m == nil:
		return answer(resp.Errorf("ERR EXEC without MULTI"))
	case m.refused:
		return c.endTransaction(answer(resp.Errorf("EXECABORT Transaction discarded because of previous errors.")))
	}
	all := &call{run: func(v *view) resp.Reply {
		if w != nil && !w.unchanged(v) {
			return resp.NullArray
		}
		replies, size := make([]resp.Reply, len(m.calls)), 0
		for i := 0; i < len(replies) && v.job.err == nil; i++ {
			replies[i] = m.calls[i].apply(v)
			size += replies[i].Size()
			if size > MaxCommand {
				v.fail(errTooMuch)
			}
		}
		return resp.Array(replies...)
	}}
	all.appendWritten = func(keys []read) []read {
		for _, k := range m.calls {
			keys = k.appendKeys(keys)
		}
		return keys
	}
	if w != nil {
		all.reads = w.reads
	}
	for _, k := range m.calls {
		all.reads = k.appendReads(all.reads)
		all.writes, all.scripted = all.writes || k.writes, all.scripted || k.scripted
	}
	return c.endTransaction(all)
}
