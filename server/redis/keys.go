package redis

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

// eachKey is MGET, EXISTS or DEL: one kind of operation on each of many keys. join makes one
// reply of several, and must work on its own results too.
func (c *conn) eachKey(kind kv.Kind, keys []string, format func(kv.Result, error) resp.Reply, join func([]resp.Reply) resp.Reply) *call {
	readKind, _ := readFor(kv.Op{Kind: kind})
	k := &call{reads: readsOf(readKind, keys...), writes: kind == kv.Remove, run: func(v *view) resp.Reply {
		replies := make([]resp.Reply, len(keys))
		for i, key := range keys {
			replies[i] = format(v.do(kv.Op{Kind: kind, Key: key}))
		}
		return join(replies)
	}}
	if len(keys) == 1 {
		return k
	}
	// What no transaction can hold goes in halves.
	k.oversized = func(context.Context) resp.Reply {
		var halves []resp.Reply
		for half := range slices.Chunk(keys, (len(keys)+1)/2) {
			part := c.eachKey(kind, half, format, join)
			c.complete(part)
			if part.reply.Kind == resp.KindError && len(halves) > 0 && halves[0].Number > 0 && k.writes {
				// "Not done" would promise that nothing has changed.
				return resp.Errorf("UNKNOWN some of the keys are removed, and the others may remain: %s", part.reply.Data)
			}
			if part.reply.Kind == resp.KindError {
				return part.reply
			}
			defer c.release(part.reply.Size())
			if !c.borrow(part.reply.Size()) {
				return failed(errDropped)
			}
			halves = append(halves, part.reply)
		}
		if whole := join(halves); whole.Size() <= MaxCommand {
			return whole
		}
		return tooLarge
	}
	return k
}

func mget(c *conn, args []string) *call {
	return c.eachKey(kv.Get, slices.Clone(args[1:]), valueOrNull, func(parts []resp.Reply) resp.Reply {
		if parts[0].Kind == resp.KindArray {
			parts = append(parts[0].Items, parts[1].Items...)
		}
		return resp.Array(parts...)
	})
}

// count is EXISTS with kv.Stat, and DEL with kv.Remove.
func count(kind kv.Kind) func(*conn, []string) *call {
	one := func(r kv.Result, err error) resp.Reply {
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return failed(err)
		}
		return resp.Flag(err == nil && (kind == kv.Stat || r.Existed))
	}
	total := func(parts []resp.Reply) resp.Reply {
		var n int64
		for i := range parts {
			n += parts[i].Number
		}
		return resp.Integer(n)
	}
	return func(c *conn, args []string) *call {
		if len(args) == 2 {
			return submit(kv.Op{Kind: kind, Key: args[1]}, one)
		}
		return c.eachKey(kind, slices.Clone(args[1:]), one, total)
	}
}

func typeOf(_ *conn, args []string) *call {
	return submit(kv.Op{Kind: kv.Stat, Key: args[1]}, func(_ kv.Result, err error) resp.Reply {
		switch {
		case err == nil:
			return resp.Status("string")
		case errors.Is(err, kv.ErrNotFound):
			return resp.Status("none")
		}
		return failed(err)
	})
}

// mset is MSET, or MSETNX with onlyNew.
func mset(onlyNew bool) func(*conn, []string) *call {
	return func(_ *conn, args []string) *call {
		if len(args)%2 == 0 {
			return answer(wrongArity(args[0]))
		}
		k, done := &call{writes: true}, resp.OK
		var puts []kv.Op
		for pair := range slices.Chunk(args[1:], 2) {
			puts = append(puts, putOf(pair[0], pair[1]))
			if onlyNew {
				k.reads, done = append(k.reads, read{kv.Stat, pair[0]}), resp.Integer(1)
			}
		}
		k.appendWritten = func(keys []read) []read {
			for _, put := range puts {
				keys = append(keys, read{kv.Stat, put.Key})
			}
			return keys
		}
		k.run = func(v *view) resp.Reply {
			if slices.ContainsFunc(k.reads, func(r read) bool { return v.read(r.kind, r.key).exists }) {
				return resp.Integer(0)
			}
			for _, put := range puts {
				v.write(put)
			}
			return done
		}
		return k
	}
}

// copyKey gives a key the value and expiry of another. It reports whether the source exists,
// and whether it was copied.
func (v *view) copyKey(from, to string, replace bool) (exists, copied bool) {
	source := v.read(kv.Get, from)
	if !source.exists || from == to || !replace && v.read(kv.Stat, to).exists {
		return source.exists, false
	}
	v.write(kv.Op{Kind: kv.Put, Key: to, Value: source.Value, ExpireAt: source.ExpireAt})
	return true, true
}

func copying(from, to string, run func(*view) resp.Reply) *call {
	return &call{reads: []read{{kv.Get, from}, {kv.Stat, to}}, writes: true, run: run}
}

// rename is RENAME with replace, and otherwise RENAMENX.
func rename(replace bool) func(*conn, []string) *call {
	return func(_ *conn, args []string) *call {
		from, to := args[1], args[2]
		return copying(from, to, func(v *view) resp.Reply {
			exists, copied := v.copyKey(from, to, replace)
			if copied {
				v.write(kv.Op{Kind: kv.Remove, Key: from})
			}
			switch {
			case !exists:
				return resp.Errorf("ERR no such key")
			case replace:
				return resp.OK
			}
			return resp.Flag(copied)
		})
	}
}

func copyTo(c *conn, args []string) *call {
	from, to, replace := args[1], args[2], false
	for i := 3; i < len(args); i++ {
		switch {
		case strings.EqualFold(args[i], "replace"):
			replace = true
		case !strings.EqualFold(args[i], "db") || i+1 == len(args):
			return answer(badSyntax)
		case args[i+1] != "0":
			return selectDB(c, args[i:])
		default:
			i++
		}
	}
	if from == to {
		return answer(resp.Errorf("ERR source and destination objects are the same"))
	}
	return copying(from, to, func(v *view) resp.Reply {
		_, copied := v.copyKey(from, to, replace)
		return resp.Flag(copied)
	})
}
