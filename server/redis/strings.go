package redis

import (
	"errors"
	"strings"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

func get(_ *conn, args []string) *call {
	return submit(kv.Op{Kind: kv.Get, Key: args[1], Inline: true}, valueOrNull)
}

func valueOrNull(r kv.Result, err error) resp.Reply {
	switch {
	case err == nil:
		return resp.Bulk(r.Value)
	case errors.Is(err, kv.ErrNotFound):
		return resp.Null
	}
	return failed(err)
}

func (s state) reply() resp.Reply {
	if !s.exists {
		return resp.Null
	}
	return resp.Bulk(s.Value)
}

func okayOrNull(_ kv.Result, err error) resp.Reply {
	switch {
	case err == nil:
		return resp.OK
	case unmet(err):
		return resp.Null
	}
	return failed(err)
}

func whetherDone(_ kv.Result, err error) resp.Reply {
	if err != nil && !unmet(err) {
		return failed(err)
	}
	return resp.Flag(err == nil)
}

func strlen(_ *conn, args []string) *call {
	return submit(kv.Op{Kind: kv.Stat, Key: args[1]}, func(r kv.Result, err error) resp.Reply {
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return failed(err)
		}
		return resp.Integer(r.Size)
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

func putOf(key, value string) kv.Op { return kv.Op{Kind: kv.Put, Key: key, Value: bytesOf(value)} }

func set(_ *conn, args []string) *call {
	o, ok := parseSetOptions(args[3:])
	if !ok {
		return answer(badSyntax)
	}
	op := putOf(args[1], args[2])
	op.KeepTTL = o.expiry == "keepttl"
	if u, ok := unitOptions[o.expiry]; ok {
		end, refusal := u.parse(args[0], o.time)
		if refusal != nil {
			return refusal
		}
		op = end.of(op)
	}
	switch {
	case o.get || o.condition == "ifeq" || o.condition == "ifne":
		return swap(op, o)
	case o.condition == "nx":
		op.If = kv.IfAbsent
	case o.condition == "xx":
		op.If = kv.IfPresent
	}
	return submit(op, okayOrNull)
}

// swap is a SET that depends on, or returns, the old value.
func swap(op kv.Op, o setOptions) *call {
	return update(kv.Get, op.Key, func(old state) (*kv.Op, resp.Reply) {
		write, result := &op, resp.OK
		if !o.holds(old) {
			write, result = nil, resp.Null
		}
		if o.get {
			result = old.reply()
		}
		return write, result
	})
}

func getSet(_ *conn, args []string) *call {
	return swap(putOf(args[1], args[2]), setOptions{get: true})
}

func getDel(_ *conn, args []string) *call {
	return swap(kv.Op{Kind: kv.Remove, Key: args[1]}, setOptions{condition: "xx", get: true})
}

func delEx(c *conn, args []string) *call {
	if len(args) == 2 {
		return count(kv.Remove)(c, args)
	}
	o := setOptions{condition: strings.ToLower(args[2]), operand: args[len(args)-1]}
	if len(args) != 4 || o.condition != "ifeq" && o.condition != "ifne" {
		return answer(badSyntax)
	}
	return update(kv.Get, args[1], func(old state) (*kv.Op, resp.Reply) {
		if !old.exists || !o.holds(old) {
			return nil, resp.Integer(0)
		}
		return &kv.Op{Kind: kv.Remove}, resp.Integer(1)
	})
}

func setNX(_ *conn, args []string) *call {
	op := putOf(args[1], args[2])
	op.If = kv.IfAbsent
	return submit(op, whetherDone)
}

func setEx(u unit) func(*conn, []string) *call {
	return func(_ *conn, args []string) *call {
		end, refusal := u.parse(args[0], args[2])
		if refusal != nil {
			return refusal
		}
		return submit(end.of(putOf(args[1], args[3])), okayOrNull)
	}
}

// rewrite is the write that changes a value and nothing else.
func rewrite(value []byte) *kv.Op { return &kv.Op{Kind: kv.Put, Value: value, KeepTTL: true} }
