package redis

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

// unit is a way to write a time of expiry.
type unit struct {
	step time.Duration
	// unix counts from 1970, and not from now.
	unix bool
}

var (
	seconds          = unit{time.Second, false}
	milliseconds     = unit{time.Millisecond, false}
	unixSeconds      = unit{time.Second, true}
	unixMilliseconds = unit{time.Millisecond, true}
)

// unitOptions are the options of SET and GETEX that take a time.
var unitOptions = map[string]unit{"ex": seconds, "px": milliseconds, "exat": unixSeconds, "pxat": unixMilliseconds}

// expiry is when a key ends: after ttl, or else at a time in Unix milliseconds.
type expiry struct {
	ttl    time.Duration
	at     int64
	passed bool
}

func (u unit) expiry(n int64) (_ expiry, valid bool) {
	scale := u.step.Milliseconds()
	if n > kv.MaxExpireAt/scale || n < math.MinInt64/scale {
		return expiry{}, false
	}
	ms, now := n*scale, time.Now().UnixMilli()
	switch {
	case u.unix:
		return expiry{at: ms, passed: ms <= now}, true
	case ms <= 0:
		return expiry{passed: true}, true
	case ms <= kv.MaxTTL.Milliseconds():
		return expiry{ttl: time.Duration(ms) * time.Millisecond}, true
	}
	return expiry{at: now + ms}, now+ms <= kv.MaxExpireAt
}

// compare is above 0 if the key would end later than it does now.
func (e expiry) compare(old state) int {
	if e.ttl > 0 {
		return cmp.Compare(e.ttl, old.TTL)
	}
	return cmp.Compare(e.at, old.ExpireAt)
}

// of returns the Put or Touch with this expiry, or the Remove that it comes to if that has passed.
func (e expiry) of(op kv.Op) kv.Op {
	if e.passed {
		op.Kind, op.Value = kv.Remove, nil
	} else {
		op.TTL, op.ExpireAt = e.ttl, e.at
	}
	return op
}

// parse reads the time of SET and its kin, which must be above zero.
func (u unit) parse(name, word string) (expiry, *call) {
	n, ok := parseInt(word)
	if !ok {
		return expiry{}, answer(notInteger)
	}
	end, ok := u.expiry(n)
	if !ok || n <= 0 {
		return expiry{}, badExpiry(name)
	}
	return end, nil
}

func badExpiry(name string) *call {
	return answer(resp.Errorf("ERR invalid expire time in '%s' command", name))
}

func expire(u unit) func(*conn, []string) *call {
	return func(_ *conn, args []string) *call {
		var nx, xx, gt, lt bool
		flags := map[string]*bool{"nx": &nx, "xx": &xx, "gt": &gt, "lt": &lt}
		for _, word := range args[3:] {
			flag := flags[strings.ToLower(word)]
			if flag == nil {
				return answer(resp.Errorf("ERR Unsupported option %.64s", word))
			}
			*flag = true
		}
		if nx && (xx || gt || lt) {
			return answer(resp.Errorf("ERR NX and XX, GT or LT options at the same time are not compatible"))
		}
		if gt && lt {
			return answer(resp.Errorf("ERR GT and LT options at the same time are not compatible"))
		}
		n, ok := parseInt(args[2])
		if !ok {
			return answer(notInteger)
		}
		end, ok := u.expiry(n)
		if !ok {
			return badExpiry(args[0])
		}
		op := end.of(kv.Op{Kind: kv.Touch, Key: args[1]})
		if len(args) == 3 {
			op.If = kv.IfPresent
			return submit(op, whetherDone)
		}
		return update(kv.Stat, op.Key, func(old state) (*kv.Op, resp.Reply) {
			expires := old.TTL > 0
			if !old.exists || nx && expires || xx && !expires ||
				gt && (!expires || end.compare(old) <= 0) || lt && expires && end.compare(old) >= 0 {
				return nil, resp.Integer(0)
			}
			return &op, resp.Integer(1)
		})
	}
}

func persist(_ *conn, args []string) *call {
	return update(kv.Stat, args[1], func(old state) (*kv.Op, resp.Reply) {
		if old.TTL == 0 {
			return nil, resp.Integer(0)
		}
		return &kv.Op{Kind: kv.Touch}, resp.Integer(1)
	})
}

func getEx(c *conn, args []string) *call {
	if len(args) == 2 {
		return get(c, args)
	}
	name, op := args[0], kv.Op{Kind: kv.Touch}
	var refusal *call
	option := strings.ToLower(args[2])
	if u, ok := unitOptions[option]; ok && len(args) == 4 {
		var end expiry
		end, refusal = u.parse(name, args[3])
		op = end.of(op)
	} else if option != "persist" || len(args) != 3 {
		return answer(badSyntax)
	}
	return update(kv.Get, args[1], func(old state) (*kv.Op, resp.Reply) {
		switch {
		case old.exists && refusal != nil: // Redis looks at the key before the time.
			return nil, refusal.reply
		case !old.exists || option == "persist" && old.TTL == 0:
			return nil, old.reply()
		}
		return &op, old.reply()
	})
}

func timeLeft(u unit) func(*conn, []string) *call {
	format := func(r kv.Result, err error) resp.Reply {
		switch {
		case errors.Is(err, kv.ErrNotFound):
			return resp.Integer(-2)
		case err != nil:
			return failed(err)
		case r.TTL == 0:
			return resp.Integer(-1)
		}
		ms, scale := r.TTL.Milliseconds(), u.step.Milliseconds()
		if u.unix {
			ms = r.ExpireAt
		} else if r.TTL > kv.MaxTTL {
			ms = r.ExpireAt - time.Now().UnixMilli() // A Duration ends at 292 years.
		}
		return resp.Integer((ms + scale/2) / scale)
	}
	return func(_ *conn, args []string) *call { return submit(kv.Op{Kind: kv.Stat, Key: args[1]}, format) }
}
