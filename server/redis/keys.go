package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kringle/kringle/kv"
)

const (
	// fanOut is how many keys of one command are under way at once.
	fanOut = 64
	// maxScanCount bounds the page that a SCAN may ask for.
	maxScanCount = 10_000
)

var errTooMuch = errors.New("reply is too large")

// eachKey runs one kind of operation on many keys, and gives visit each outcome
// but an error, on the caller's goroutine. After an error it starts no more. Of
// several errors it prefers an unknown outcome.
func (c *conn) eachKey(kind kv.Kind, keys []string, visit func(i int, found state) error) (worst error) {
	type outcome struct {
		index  int
		result kv.Result
		err    error
	}
	outcomes := make(chan outcome, min(fanOut, len(keys)))
	for started, ended := 0, 0; ; ended++ {
		for ; started < len(keys) && started-ended < fanOut && worst == nil; started++ {
			index := started
			c.store.Submit(kv.Op{Kind: kind, Key: keys[index]}, func(r kv.Result, err error) {
				outcomes <- outcome{index, r, err}
			})
		}
		if ended == started {
			return worst
		}
		o := <-outcomes
		if o.err == nil || errors.Is(o.err, kv.ErrNotFound) {
			o.err = visit(o.index, state{o.result, o.err == nil})
		}
		if o.err == nil && c.ctx.Err() != nil {
			o.err = errDropped
		}
		if worst == nil || errors.Is(o.err, kv.ErrUnknown) {
			worst = o.err
		}
	}
}

// collector gathers the items of a long reply, within the limits on memory.
type collector struct {
	conn *conn
	size int
}

func (g *collector) admit(item reply) error {
	g.size += item.size()
	if !g.conn.borrow(item.size()) {
		return errDropped
	}
	if g.size > MaxCommand {
		return errTooMuch
	}
	return nil
}

// finish gives the memory back, since the reply is about to be charged for it.
func (g *collector) finish(items []reply, err error) reply {
	g.conn.release(g.size)
	switch {
	case errors.Is(err, errTooMuch):
		return tooLarge
	case err != nil:
		return failed(err)
	}
	return array(items...)
}

func mget(c *conn, args []string) *call {
	keys := slices.Clone(args[1:])
	return task(func(context.Context) reply {
		items, gathered := make([]reply, len(keys)), collector{conn: c}
		err := c.eachKey(kv.Get, keys, func(i int, found state) error {
			items[i] = found.reply()
			return gathered.admit(items[i])
		})
		return gathered.finish(items, err)
	}, keys...)
}

// count is EXISTS with kv.Stat, and DEL with kv.Remove.
func count(kind kv.Kind) func(*conn, []string) *call {
	counts := func(found state) bool { return found.exists && (kind == kv.Stat || found.Existed) }
	one := func(r kv.Result, err error) reply {
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return failed(err)
		}
		return boolean(counts(state{r, err == nil}))
	}
	return func(c *conn, args []string) *call {
		if len(args) == 2 {
			return submit(kv.Op{Kind: kind, Key: args[1]}, one)
		}
		keys := slices.Clone(args[1:])
		return task(func(context.Context) reply {
			var n int64
			err := c.eachKey(kind, keys, func(_ int, found state) error {
				if counts(found) {
					n++
				}
				return nil
			})
			if err == nil {
				return integer(n)
			}
			if kind == kv.Remove && n > 0 {
				// "Not done" would promise that nothing has changed.
				err = fmt.Errorf("%w: %d of the keys are removed, and the others may remain: %w", kv.ErrUnknown, n, err)
			}
			return failed(err)
		}, keys...)
	}
}

func typeOf(_ *conn, args []string) *call {
	return submit(kv.Op{Kind: kv.Stat, Key: args[1]}, func(_ kv.Result, err error) reply {
		switch {
		case err == nil:
			return status("string")
		case errors.Is(err, kv.ErrNotFound):
			return status("none")
		}
		return failed(err)
	})
}

func checkPattern(pattern string) *call {
	if len(pattern) > kv.MaxKey {
		return answer(failure("ERR a pattern has at most %d bytes", kv.MaxKey))
	}
	return nil
}

func scan(c *conn, args []string) *call {
	cursor, err := strconv.ParseUint(args[1], 10, 64)
	if err != nil {
		return answer(failure("ERR invalid cursor"))
	}
	pattern, size, wantStrings := "*", int64(0), true
	for options := args[2:]; len(options) > 0; options = options[2:] {
		if len(options) == 1 {
			return answer(badSyntax)
		}
		switch operand := options[1]; strings.ToLower(options[0]) {
		case "match":
			pattern = operand
		case "type":
			wantStrings = strings.EqualFold(operand, "string")
		case "count":
			var ok bool
			if size, ok = parseInt(operand); !ok {
				return answer(notInteger)
			}
			if size < 1 {
				return answer(badSyntax)
			}
		default:
			return answer(badSyntax)
		}
	}
	if refusal := checkPattern(pattern); refusal != nil {
		return refusal
	}
	if !wantStrings {
		return answer(array(text("0"), array()))
	}
	return barrier(func(ctx context.Context) reply {
		page, next, err := c.store.Scan(ctx, literalPrefix(pattern), cursor, int(min(size, maxScanCount)))
		if err != nil {
			return failed(err)
		}
		var items []reply
		for _, entry := range page {
			if match(pattern, entry.Key) {
				items = append(items, text(entry.Key))
			}
		}
		return array(text(strconv.FormatUint(next, 10)), array(items...))
	})
}

func keys(c *conn, args []string) *call {
	pattern := args[1]
	if refusal := checkPattern(pattern); refusal != nil {
		return refusal
	}
	return barrier(func(ctx context.Context) reply {
		var items []reply
		gathered := collector{conn: c}
		for entry, err := range c.store.List(ctx, literalPrefix(pattern)) {
			if err == nil && match(pattern, entry.Key) {
				items = append(items, text(entry.Key))
				err = gathered.admit(items[len(items)-1])
			}
			if err != nil {
				return gathered.finish(nil, err)
			}
		}
		return gathered.finish(items, nil)
	})
}

func dbSize(c *conn, _ []string) *call {
	return barrier(func(ctx context.Context) reply {
		var n int64
		for _, err := range c.store.List(ctx, "") {
			if err != nil {
				return failed(err)
			}
			n++
		}
		return integer(n)
	})
}
