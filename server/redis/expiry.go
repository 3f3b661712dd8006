package redis

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/kringle/kringle/kv"
)

// unit is a way to write a time of expiry.
type unit struct {
	step time.Duration
	// unix counts from 1970, by this peer's clock, and not from now.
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

// ttl turns n units into a time to live, which is negative if it has passed.
func (u unit) ttl(n int64) (_ time.Duration, valid bool) {
	scale := u.step.Milliseconds()
	if n > math.MaxInt64/scale || n < math.MinInt64/scale {
		return 0, false
	}
	ms := max(n*scale, 0)
	if u.unix {
		ms -= time.Now().UnixMilli()
	}
	if ms <= 0 {
		return -1, true
	}
	return time.Duration(ms) * time.Millisecond, ms <= kv.MaxTTL.Milliseconds()
}

// parse reads the time of SET and its kin, which must be above zero.
func (u unit) parse(name, word string) (time.Duration, *call) {
	n, ok := parseInt(word)
	if !ok {
		return 0, answer(notInteger)
	}
	ttl, ok := u.ttl(n)
	if !ok || n <= 0 {
		return 0, badExpiry(name)
	}
	return ttl, nil
}

func badExpiry(name string) *call {
	return answer(failure("ERR invalid expire time in '%s' command", name))
}

// withTTL returns the Put or Touch with a time to live, or the Remove that it
// comes to if that time has passed.
func withTTL(op kv.Op, ttl time.Duration) kv.Op {
	if ttl < 0 {
		op.Kind, op.Value = kv.Remove, nil
	} else {
		op.TTL = ttl
	}
	return op
}

func expire(u unit) func(*conn, []string) *call {
	return func(c *conn, args []string) *call {
		var nx, xx, gt, lt bool
		flags := map[string]*bool{"nx": &nx, "xx": &xx, "gt": &gt, "lt": &lt}
		for _, word := range args[3:] {
			flag := flags[strings.ToLower(word)]
			if flag == nil {
				return answer(failure("ERR Unsupported option %.64s", word))
			}
			*flag = true
		}
		if nx && (xx || gt || lt) {
			return answer(failure("ERR NX and XX, GT or LT options at the same time are not compatible"))
		}
		if gt && lt {
			return answer(failure("ERR GT and LT options at the same time are not compatible"))
		}
		n, ok := parseInt(args[2])
		if !ok {
			return answer(notInteger)
		}
		ttl, ok := u.ttl(n)
		if !ok {
			return badExpiry(args[0])
		}
		op := withTTL(kv.Op{Kind: kv.Touch, Key: args[1]}, ttl)
		if len(args) == 3 {
			op.If = kv.IfPresent
			return submit(op, whetherDone)
		}
		return c.update(kv.Stat, op.Key, func(old state) (*kv.Op, reply) {
			expires := old.TTL > 0
			if !old.exists || nx && expires || xx && !expires ||
				gt && (!expires || ttl <= old.TTL) || lt && expires && ttl >= old.TTL {
				return nil, integer(0)
			}
			return &op, integer(1)
		})
	}
}

func persist(c *conn, args []string) *call {
	return c.update(kv.Stat, args[1], func(old state) (*kv.Op, reply) {
		if old.TTL == 0 {
			return nil, integer(0)
		}
		return &kv.Op{Kind: kv.Touch}, integer(1)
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
		var ttl time.Duration
		ttl, refusal = u.parse(name, args[3])
		op = withTTL(op, ttl)
	} else if option != "persist" || len(args) != 3 {
		return answer(badSyntax)
	}
	return c.update(kv.Get, args[1], func(old state) (*kv.Op, reply) {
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
	format := func(r kv.Result, err error) reply {
		switch {
		case errors.Is(err, kv.ErrNotFound):
			return integer(-2)
		case err != nil:
			return failed(err)
		case r.TTL == 0:
			return integer(-1)
		case u.unix:
			r.TTL += time.Duration(time.Now().UnixNano())
		}
		return integer(int64(r.TTL.Round(u.step) / u.step))
	}
	return func(_ *conn, args []string) *call { return submit(kv.Op{Kind: kv.Stat, Key: args[1]}, format) }
}
