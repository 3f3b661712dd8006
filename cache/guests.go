package cache

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/ring"
)

// Each guest keeps a stream open to one member, which sends it the ring's mirrors
// and purges as they come. The guest answers with the copies that it removed.
const (
	followProtocol = "cache/follow"
	followBeat     = 20 * time.Second
)

type notice struct {
	Mirrors []Mirror  `json:"mirrors"`
	Purge   *selector `json:"purge,omitempty"`
}

// inJSON codes a value as a message.
type inJSON struct{ value any }

func (j inJSON) Code(c *codec.Codec) {
	if !c.Reading() {
		c.Bytes(new(marshal(j.value)))
		return
	}
	var data []byte
	c.Bytes(&data)
	c.Require(json.Unmarshal(data, j.value) == nil)
}

// follower is a guest's stream, on its member.
type follower struct {
	role ring.Role
	turn sync.Mutex
	in   *frameReader
	out  *frameWriter
	drop context.CancelFunc
}

func (c *Cache) serveFollower(caller ring.Caller, stream ring.Stream) {
	ctx, drop := context.WithCancel(c.ctx)
	defer drop()
	f := &follower{role: caller.Role, in: newFrameReader(stream, c.patience), out: newFrameWriter(stream, writeTimeout), drop: drop}
	context.AfterFunc(ctx, f.in.abort)
	c.mu.Lock()
	if before := c.followers[caller.ID]; before != nil {
		before.drop()
	}
	c.followers[caller.ID] = f
	c.mu.Unlock()

	c.tell(f, nil)
	beat(ctx, followBeat, drop, f.out, func() bool { return true })

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followers[caller.ID] == f {
		delete(c.followers, caller.ID)
	}
}

// tell drops a guest that does not answer in time, so that one which sleeps holds
// up no purge.
func (c *Cache) tell(f *follower, purge *selector) (copies int, reached bool) {
	late := time.AfterFunc(2*c.patience, f.drop)
	defer late.Stop()
	f.turn.Lock()
	defer f.turn.Unlock()
	err := f.out.message(inJSON{notice{c.mirrorsFor(f.role), purge}}, true)
	if err == nil {
		err = f.in.message(time.Time{}, inJSON{&copies})
	}
	if err != nil {
		f.drop()
		return 0, false
	}
	return min(max(copies, 0), math.MaxInt32), true
}

// tellGuests sends the mirrors and a purge, if any, to this member's guests.
func (c *Cache) tellGuests(purge *selector) (result Purged) {
	c.mu.Lock()
	followers := slices.Collect(maps.Values(c.followers))
	c.mu.Unlock()
	var telling sync.WaitGroup
	var mu sync.Mutex
	for _, f := range followers {
		telling.Go(func() {
			copies, reached := c.tell(f, purge)
			mu.Lock()
			defer mu.Unlock()
			if reached {
				result.Copies += copies
				result.Guests++
			}
		})
	}
	telling.Wait()
	return result
}

// follow is a guest's side. It turns to another member when it loses one.
func (c *Cache) follow() {
	told := sync.OnceFunc(func() { close(c.told) })
	const first = 50 * time.Millisecond
	for pause := first; ; pause = min(2*pause, 2*time.Second) {
		if c.followOne(told) {
			pause = first
		}
		select {
		case <-time.After(pause):
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Cache) followOne(told func()) (heard bool) {
	member, found := c.homeOf(guid.ID{Hi: rand.Uint64()})
	if !found {
		return false
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.patience)
	defer cancel()
	stream, err := c.ring.OpenStream(ctx, member, followProtocol)
	if err != nil {
		return false
	}
	in, out := newFrameReader(stream, 3*followBeat), newFrameWriter(stream, writeTimeout)
	in.release = context.AfterFunc(c.ctx, in.abort)
	defer in.Close()
	for wait := c.patience; ; wait = 3 * followBeat {
		var n notice
		if in.message(time.Now().Add(wait), inJSON{&n}) != nil {
			return heard
		}
		heard = true
		c.setSites(n.Mirrors)
		told()
		copies := 0
		if n.Purge != nil {
			copies = c.purgeHere(n.Purge)
		}
		_ = out.message(inJSON{copies}, true) // the read fails too
	}
}
