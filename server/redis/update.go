package redis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/kringle/kringle/kv"
)

// contendFor is how long an update tries again when others write its key.
const contendFor = 10 * time.Second

var errContended = fmt.Errorf("%w: other clients keep changing the key", kv.ErrUnavailable)

// state is a key as an update read it.
type state struct {
	kv.Result
	exists bool
}

func (s state) reply() reply {
	if !s.exists {
		return null
	}
	return bulk(s.Value)
}

// update builds a command that the store lacks as a compare-and-swap: it reads
// the key, asks decide for a write (or nil) and the reply, and writes only if
// the version is still the one read. So the command is as atomic as any other.
func (c *conn) update(read kv.Kind, key string, decide func(old state) (*kv.Op, reply)) *call {
	return task(func(ctx context.Context) reply {
		deadline := time.Now().Add(contendFor)
		defer c.server.turns.take(key)()
		for pause := 200 * time.Microsecond; time.Now().Before(deadline); pause = min(2*pause, 20*time.Millisecond) {
			switch result, err := c.attempt(ctx, kv.Op{Kind: read, Key: key}, decide); {
			case err == nil:
				return result
			case !unmet(err): // After an unknown outcome, another try could apply the command twice.
				return failed(err)
			}
			time.Sleep(rand.N(pause))
		}
		return failed(errContended)
	}, key)
}

func (c *conn) attempt(ctx context.Context, read kv.Op, decide func(old state) (*kv.Op, reply)) (reply, error) {
	found, err := c.store.Do(ctx, read)
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return reply{}, err
	}
	defer c.release(len(found.Value))
	if !c.borrow(len(found.Value)) {
		return reply{}, errDropped
	}
	old := state{found, err == nil}
	write, result := decide(old)
	if write == nil {
		return result, nil
	}
	op := *write
	op.Key, op.If = read.Key, kv.IfAbsent
	if old.exists {
		op.If, op.Version = kv.IfVersion, old.Version
	}
	_, err = c.store.Do(ctx, op)
	return result, err
}

// unmet reports whether a write did nothing because the key was not as required.
func unmet(err error) bool {
	return errors.Is(err, kv.ErrCondition) || errors.Is(err, kv.ErrNotFound)
}

// turns lets one update per key run on this peer. Without it, n clients on one
// key would spend n² attempts.
type turns struct {
	mu    sync.Mutex
	byKey map[string]*turn
}

type turn struct {
	sync.Mutex
	takers int
}

func (t *turns) take(key string) (giveBack func()) {
	t.mu.Lock()
	if t.byKey == nil {
		t.byKey = map[string]*turn{}
	}
	mine := t.byKey[key]
	if mine == nil {
		mine = new(turn)
		t.byKey[key] = mine
	}
	mine.takers++
	t.mu.Unlock()

	mine.Lock()
	return func() {
		mine.Unlock()
		t.mu.Lock()
		defer t.mu.Unlock()
		if mine.takers--; mine.takers == 0 {
			delete(t.byKey, key)
		}
	}
}
