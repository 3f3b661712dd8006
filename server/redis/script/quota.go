package script

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// quota admits so many holders of each key at once, in the order in which they come.
type quota struct {
	each int64

	mu    sync.Mutex
	byKey map[any]*share
}

type share struct {
	places *semaphore.Weighted
	// users counts those that hold a place or wait for one.
	users int
}

func newQuota(each int64) *quota { return &quota{each: each, byKey: map[any]*share{}} }

// acquire waits for a place. The caller must call release, even after an error.
func (q *quota) acquire(ctx context.Context, key any) (release func(), err error) {
	q.mu.Lock()
	s := q.byKey[key]
	if s == nil {
		s = &share{places: semaphore.NewWeighted(q.each)}
		q.byKey[key] = s
	}
	s.users++
	q.mu.Unlock()

	err = s.places.Acquire(ctx, 1)
	return func() {
		if err == nil {
			s.places.Release(1)
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		s.users--
		if s.users == 0 {
			delete(q.byKey, key)
		}
	}, err
}
