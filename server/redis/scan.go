package redis

import (
	"context"
	"strconv"
	"strings"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/redis/resp"
)

const (
	// maxScanCount bounds the page that a SCAN may ask for.
	maxScanCount = 10_000
	// cursorShift leaves a cursor 53 bits, since some clients keep it in a double. The
	// store's cursors end in so many zeros.
	cursorShift = 11
)

func checkPattern(pattern string) *call {
	if len(pattern) > kv.MaxKey {
		return answer(resp.Errorf("ERR a pattern has at most %d bytes", kv.MaxKey))
	}
	return nil
}

func scan(c *conn, args []string) *call {
	cursor, err := strconv.ParseUint(args[1], 10, 64)
	if err != nil || cursor>>(64-cursorShift) != 0 {
		return answer(resp.Errorf("ERR invalid cursor"))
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
		return answer(resp.Array(resp.Text("0"), resp.Array()))
	}
	return alone(func(ctx context.Context) resp.Reply {
		page, next, err := c.store.Scan(ctx, literalPrefix(pattern), cursor<<cursorShift, int(min(size, maxScanCount)))
		if err != nil {
			return failed(err)
		}
		var items []resp.Reply
		for _, entry := range page {
			if match(pattern, entry.Key) {
				items = append(items, resp.Text(entry.Key))
			}
		}
		return resp.Array(resp.Text(strconv.FormatUint(next>>cursorShift, 10)), resp.Array(items...))
	})
}

func keys(c *conn, args []string) *call {
	pattern := args[1]
	if refusal := checkPattern(pattern); refusal != nil {
		return refusal
	}
	return alone(func(ctx context.Context) resp.Reply {
		var items []resp.Reply
		size := 0
		defer func() { c.release(size) }()
		for entry, err := range c.store.List(ctx, literalPrefix(pattern)) {
			if err != nil {
				return failed(err)
			}
			if !match(pattern, entry.Key) {
				continue
			}
			item := resp.Text(entry.Key)
			items, size = append(items, item), size+item.Size()
			if !c.borrow(item.Size()) || size > MaxCommand {
				return tooLarge
			}
		}
		return resp.Array(items...)
	})
}

func dbSize(c *conn, _ []string) *call {
	return alone(func(ctx context.Context) resp.Reply {
		var n int64
		for _, err := range c.store.List(ctx, "") {
			if err != nil {
				return failed(err)
			}
			n++
		}
		return resp.Integer(n)
	})
}

func flush(c *conn, args []string) *call {
	if len(args) > 2 || len(args) == 2 && !strings.EqualFold(args[1], "async") && !strings.EqualFold(args[1], "sync") {
		return answer(badSyntax)
	}
	if c.token.Prefix == "" {
		return answer(resp.Errorf("NOPERM %s would remove every key of the ring; log in with a token from "+
			"`peer token create NAME --prefix NAME/`, and it clears that token's keys", strings.ToUpper(args[0])))
	}
	return alone(func(ctx context.Context) resp.Reply {
		if _, err := c.store.RemovePrefix(ctx, "", kv.RemoveOptions{All: true}); err != nil {
			return failed(err)
		}
		return resp.OK
	})
}
