package redis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/server/redis/resp"
)

const (
	// maxSubscriptions is for one connection.
	maxSubscriptions = 4096
	subscribeWait    = 10 * time.Second
	listenerOverhead = 256
)

var (
	errSubscriptions = fmt.Errorf("%w: a connection has at most %d subscriptions; use a pattern", kv.ErrTooLarge, maxSubscriptions)
	errNoRoot        = fmt.Errorf("%w: the channel's root cannot be reached; see `peer status --ring`", kv.ErrUnavailable)
)

// way is a kind of subscription, by the words of its replies.
type way struct{ subscribe, unsubscribe, message string }

var (
	byChannel = way{"subscribe", "unsubscribe", "message"}
	byPattern = way{"psubscribe", "punsubscribe", "pmessage"}
	byShard   = way{"ssubscribe", "sunsubscribe", "smessage"}
)

// subscriptions has a connection's feeds, by the names that it has given.
type subscriptions map[way]map[string]*feed

// count is the number in a confirmation. Redis counts shard channels apart.
func (s subscriptions) count(w way) int64 {
	if w == byShard {
		return int64(len(s[byShard]))
	}
	return int64(len(s[byChannel]) + len(s[byPattern]))
}

func (s subscriptions) total() int { return int(s.count(byChannel) + s.count(byShard)) }

// channel returns the ring's name for one of this client's.
func (c *conn) channel(name string, publishes bool, size int) (_ string, err error) {
	if c.grant != nil {
		name, err = c.grant.Channel(name, publishes)
	}
	if err != nil {
		return "", err
	}
	return name, pubsub.Check(name, int64(size))
}

// publish sends its message once the transaction that it is part of has committed.
func publish(c *conn, args []string) *call {
	data := bytesOf(args[2])
	channel, err := c.channel(args[1], true, len(data))
	if err != nil {
		return answer(failed(err))
	}
	return &call{publishes: true, run: func(v *view) resp.Reply {
		v.job.messages = append(v.job.messages, pubsub.Publication{Channel: channel, Data: data})
		v.grow(len(channel) + len(data) + resp.Overhead)
		v.withinLimits()
		return resp.Integer(c.server.hub.audience(channel))
	}}
}

// publishFor sends a job's messages. A transaction or script has taken effect even if they
// are lost, so only a PUBLISH by itself can report that.
func (c *conn) publishFor(j *job) {
	err := c.server.cfg.Store.PublishAll(c.ctx, j.messages)
	for _, k := range j.calls {
		if err != nil && k.publishes {
			k.reply = failed(err)
		}
	}
}

// whileSubscribed plans a command of a subscriber in RESP2, which could not tell most replies from messages.
func (c *conn) whileSubscribed(cmd command, args []string) *call {
	switch name := args[0]; {
	case name == "ping" && len(args) <= 2:
		return answer(resp.Array(resp.Text("pong"), resp.Text(strings.Join(args[1:], ""))))
	case name == "ping" || name == "quit" || name == "reset" || strings.HasSuffix(name, "subscribe"):
		return cmd.plan(c, args)
	}
	return answer(resp.Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", args[0]))
}

func (c *conn) openFeed(w way, name string) (*feed, error) {
	channel, err := c.channel(name, false, 0)
	if err != nil {
		return nil, err
	}
	if w == byPattern {
		channel = c.token.Prefix + literalPrefix(name)
	}
	return c.server.hub.open(channel, w == byPattern), nil
}

// subscribe is done by the reader, since what the next command means depends on its outcome.
// It pushes its confirmations, and has no other reply.
func subscribe(w way) func(*conn, []string) *call {
	return func(c *conn, args []string) *call {
		names := args[1:]
		if c.subscriptions.total()+len(names) > maxSubscriptions {
			return answer(failed(errSubscriptions))
		}
		c.drain()
		ctx, cancel := context.WithTimeout(c.ctx, subscribeWait)
		defer cancel()
		feeds := make([]*feed, len(names))
		for i, name := range names {
			f, err := c.openFeed(w, name)
			if err != nil {
				return answer(failed(err))
			}
			defer c.server.hub.done(f)
			feeds[i] = f
		}
		for i, f := range feeds {
			if err := c.listen(ctx, f, listener{c, w, names[i]}); err != nil {
				return answer(failed(err))
			}
		}
		return answer(resp.Reply{})
	}
}

func (c *conn) listen(ctx context.Context, f *feed, l listener) error {
	select {
	case <-f.ready:
	case <-ctx.Done():
		return errNoRoot
	}
	count, isNew := c.subscriptions.count(l.way), c.subscriptions[l.way][l.name] == nil
	if isNew {
		count++
	}
	err := c.server.hub.listen(f, l, resp.Push(resp.Text(l.way.subscribe), resp.Text(l.name), resp.Integer(count)))
	if err != nil || !isNew {
		return err
	}
	if c.subscriptions == nil {
		c.subscriptions = subscriptions{byChannel: {}, byPattern: {}, byShard: {}}
	}
	c.subscriptions[l.way][l.name] = f
	c.listening.Store(true)
	c.charge(len(l.name) + listenerOverhead)
	return nil
}

func (c *conn) leave(w way, name string) {
	if f := c.subscriptions[w][name]; f != nil {
		c.server.hub.leave(f, listener{c, w, name})
		delete(c.subscriptions[w], name)
		c.listening.Store(c.subscriptions.total() > 0)
		c.release(len(name) + listenerOverhead)
	}
}

func unsubscribe(w way) func(*conn, []string) *call {
	return func(c *conn, args []string) *call {
		c.drain()
		confirm := func(name resp.Reply) {
			c.push(resp.Push(resp.Text(w.unsubscribe), name, resp.Integer(c.subscriptions.count(w))), nil)
		}
		names := args[1:]
		if len(names) == 0 {
			names = slices.Sorted(maps.Keys(c.subscriptions[w]))
		}
		if len(names) == 0 {
			confirm(resp.Null)
		}
		for _, name := range names {
			c.leave(w, name)
			confirm(resp.Text(name))
		}
		return answer(resp.Reply{})
	}
}

func (c *conn) unsubscribeAll() {
	for w, feeds := range c.subscriptions {
		for name := range feeds {
			c.leave(w, name)
		}
	}
}
