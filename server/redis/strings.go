package redis

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/kringle/kringle/kv"
)

func get(_ *conn, args []string) *call {
	return submit(kv.Op{Kind: kv.Get, Key: args[1], Inline: true}, valueOrNull)
}

func valueOrNull(r kv.Result, err error) reply {
	switch {
	case err == nil:
		return bulk(r.Value)
	case errors.Is(err, kv.ErrNotFound):
		return null
	}
	return failed(err)
}

func okayOrNull(_ kv.Result, err error) reply {
	switch {
	case err == nil:
		return okay
	case unmet(err):
		return null
	}
	return failed(err)
}

func whetherDone(_ kv.Result, err error) reply {
	if err != nil && !unmet(err) {
		return failed(err)
	}
	return boolean(err == nil)
}

func strlen(_ *conn, args []string) *call {
	return submit(kv.Op{Kind: kv.Stat, Key: args[1]}, func(r kv.Result, err error) reply {
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return failed(err)
		}
		return integer(r.Size)
	})
}

// setOptions are the words of SET after its value. Each of condition and expiry
// is an option's name, or empty.
type setOptions struct {
	condition, operand string
	expiry, time       string
	get                bool
}

func parseSetOptions(words []string) (o setOptions, ok bool) {
	for i := 0; i < len(words); i++ {
		option := strings.ToLower(words[i])
		var group, operand *string
		switch option {
		case "get":
			o.get = true
			continue
		case "nx", "xx":
			group = &o.condition
		case "ifeq", "ifne":
			group, operand = &o.condition, &o.operand
		case "keepttl":
			group = &o.expiry
		case "ex", "px", "exat", "pxat":
			group, operand = &o.expiry, &o.time
		}
		if group == nil || *group != "" && *group != option || operand != nil && i+1 == len(words) {
			return o, false
		}
		*group = option
		if operand != nil {
			i++
			*operand = words[i]
		}
	}
	return o, true
}

// holds reports whether the condition lets the write happen.
func (o setOptions) holds(old state) bool {
	switch o.condition {
	case "nx":
		return !old.exists
	case "xx":
		return old.exists
	case "ifeq":
		return old.exists && string(old.Value) == o.operand
	case "ifne":
		return !old.exists || string(old.Value) != o.operand
	}
	return true
}

func putOf(key, value string) kv.Op { return kv.Op{Kind: kv.Put, Key: key, Value: []byte(value)} }

func set(c *conn, args []string) *call {
	o, ok := parseSetOptions(args[3:])
	if !ok {
		return answer(badSyntax)
	}
	op := putOf(args[1], args[2])
	op.KeepTTL = o.expiry == "keepttl"
	if u, ok := unitOptions[o.expiry]; ok {
		ttl, refusal := u.parse(args[0], o.time)
		if refusal != nil {
			return refusal
		}
		op = withTTL(op, ttl)
	}
	switch {
	case o.get || o.condition == "ifeq" || o.condition == "ifne":
		return c.swap(op, o)
	case o.condition == "nx":
		op.If = kv.IfAbsent
	case o.condition == "xx":
		op.If = kv.IfPresent
	}
	return submit(op, okayOrNull)
}

// swap is a SET that depends on, or returns, the old value.
func (c *conn) swap(op kv.Op, o setOptions) *call {
	return c.update(kv.Get, op.Key, func(old state) (*kv.Op, reply) {
		write, result := &op, okay
		if !o.holds(old) {
			write, result = nil, null
		}
		if o.get {
			result = old.reply()
		}
		return write, result
	})
}

func getSet(c *conn, args []string) *call {
	return c.swap(putOf(args[1], args[2]), setOptions{get: true})
}

func getDel(c *conn, args []string) *call {
	return c.swap(kv.Op{Kind: kv.Remove, Key: args[1]}, setOptions{condition: "xx", get: true})
}

func delEx(c *conn, args []string) *call {
	if len(args) == 2 {
		return count(kv.Remove)(c, args)
	}
	o := setOptions{condition: strings.ToLower(args[2]), operand: args[len(args)-1]}
	if len(args) != 4 || o.condition != "ifeq" && o.condition != "ifne" {
		return answer(badSyntax)
	}
	return c.update(kv.Get, args[1], func(old state) (*kv.Op, reply) {
		if !old.exists || !o.holds(old) {
			return nil, integer(0)
		}
		return &kv.Op{Kind: kv.Remove}, integer(1)
	})
}

func setNX(_ *conn, args []string) *call {
	op := putOf(args[1], args[2])
	op.If = kv.IfAbsent
	return submit(op, whetherDone)
}

func setEx(u unit) func(*conn, []string) *call {
	return func(_ *conn, args []string) *call {
		ttl, refusal := u.parse(args[0], args[2])
		if refusal != nil {
			return refusal
		}
		return submit(withTTL(putOf(args[1], args[3]), ttl), okayOrNull)
	}
}

// rewrite is the write that changes a value and nothing else.
func rewrite(value []byte) *kv.Op { return &kv.Op{Kind: kv.Put, Value: value, KeepTTL: true} }

func appendTo(c *conn, args []string) *call {
	suffix := []byte(args[2])
	return c.update(kv.Get, args[1], func(old state) (*kv.Op, reply) {
		size := len(old.Value) + len(suffix)
		if size > kv.MaxBuffered {
			return nil, tooLarge
		}
		return rewrite(slices.Concat(old.Value, suffix)), integer(int64(size))
	})
}

func setRange(c *conn, args []string) *call {
	offset, ok := parseInt(args[2])
	patch := args[3]
	switch {
	case !ok:
		return answer(notInteger)
	case offset < 0:
		return answer(failure("ERR offset is out of range"))
	case patch == "":
		return strlen(c, args)
	case offset > int64(kv.MaxBuffered-len(patch)):
		return answer(tooLarge)
	}
	// The gap before the offset takes memory as if the client had sent it.
	c.in.take(int(offset))
	return c.update(kv.Get, args[1], func(old state) (*kv.Op, reply) {
		value := make([]byte, max(len(old.Value), int(offset)+len(patch)))
		copy(value, old.Value)
		copy(value[offset:], patch)
		return rewrite(value), integer(int64(len(value)))
	})
}

// getRange reads only the range, so it works on values of any size.
func getRange(c *conn, args []string) *call {
	key := args[1]
	first, ok1 := parseInt(args[2])
	last, ok2 := parseInt(args[3])
	if !ok1 || !ok2 {
		return answer(notInteger)
	}
	return task(func(ctx context.Context) reply {
		value, err := c.store.Open(ctx, kv.Op{Key: key})
		if errors.Is(err, kv.ErrNotFound) {
			return bulk(nil)
		}
		if err != nil {
			return failed(err)
		}
		defer value.Close()
		offset, length := clip(first, last, value.Size)
		if length > kv.MaxBuffered {
			return tooLarge
		}
		if !c.borrow(int(length)) {
			return failed(errDropped)
		}
		defer c.release(int(length))
		data := make([]byte, length)
		if _, err = value.Seek(offset, io.SeekStart); err == nil {
			_, err = io.ReadFull(value, data)
		}
		if err != nil {
			return failed(err)
		}
		return bulk(data)
	}, key)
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
