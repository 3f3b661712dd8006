package redis

import (
	"context"
	"slices"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

func appendTo(_ *conn, args []string) *call {
	suffix := bytesOf(args[2])
	return update(kv.Get, args[1], func(old state) (*kv.Op, resp.Reply) {
		size := len(old.Value) + len(suffix)
		if size > kv.MaxBuffered {
			return nil, tooLarge
		}
		return rewrite(slices.Concat(old.Value, suffix)), resp.Integer(int64(size))
	})
}

func setRange(c *conn, args []string) *call {
	offset, ok := parseInt(args[2])
	patch := args[3]
	switch {
	case !ok:
		return answer(notInteger)
	case offset < 0:
		return answer(resp.Errorf("ERR offset is out of range"))
	case patch == "":
		return strlen(c, args)
	case offset > int64(kv.MaxBuffered-len(patch)):
		return answer(tooLarge)
	}
	k := update(kv.Get, args[1], func(old state) (*kv.Op, resp.Reply) {
		value := make([]byte, max(len(old.Value), int(offset)+len(patch)))
		copy(value, old.Value)
		copy(value[offset:], patch)
		return rewrite(value), resp.Integer(int64(len(value)))
	})
	fill := k.run
	k.run = func(v *view) resp.Reply {
		// A few bytes of input ask for the gap, so it is paid for before it is made.
		defer c.release(int(offset))
		if !c.borrow(int(offset)) {
			v.fail(errDropped)
			return resp.Null
		}
		return fill(v)
	}
	return k
}

func getRange(c *conn, args []string) *call {
	key := args[1]
	first, ok1 := parseInt(args[2])
	last, ok2 := parseInt(args[3])
	if !ok1 || !ok2 {
		return answer(notInteger)
	}
	return &call{
		reads: readsOf(kv.Get, key), inline: true,
		oversized: func(ctx context.Context) resp.Reply { return c.getLargeRange(ctx, key, first, last) },
		run: func(v *view) resp.Reply {
			value := v.read(kv.Get, key).Value
			offset, length := clip(first, last, int64(len(value)))
			return resp.Bulk(slices.Clone(value[offset : offset+length]))
		},
	}
}

// clip fits an inclusive range to a value as Redis does. Negative indexes count
// from the end.
func clip(first, last, size int64) (offset, length int64) {
	if first < 0 && last < 0 && first > last {
		return 0, 0
	}
	if first < 0 {
		first = max(first+size, 0)
	}
	if last < 0 {
		last = max(last+size, 0)
	}
	if last = min(last, size-1); first > last {
		return 0, 0
	}
	return first, last - first + 1
}
