package simring_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/kv"
)

// trusted is how long a lease of the search is relied on.
const trusted = kv.MinLease / 4 * 3

// contender is one try to get the lock, and the time with it.
type contender struct {
	token kv.Version
	// It first asked at asked, and trusted its lease between from and until.
	asked, from, until time.Duration
	// It has surely had a place in the queue since queued, and has it until placeUntil.
	queued, placeUntil time.Duration
}

// lockSearch has contenders wait for, take, renew, release and abandon one lock.
type lockSearch struct {
	*tasks
	all, holders []*contender
}

func (t *tasks) locks() func() error {
	s := &lockSearch{tasks: t}
	t.every(350*time.Millisecond, func(_ *simring.Peer, task keys.Task) {
		c := &contender{asked: t.Now()}
		s.all = append(s.all, c)
		op := kv.LeaseOp{Name: "job", Holder: fmt.Sprint(len(s.all)), TTL: kv.MinLease}
		if s.take(task, c, op) {
			s.hold(task, c, op)
		} else if c.queued == 0 {
			return
		}
		if op.Step = kv.Release; t.Rand().IntN(5) > 0 {
			c.until, c.placeUntil = min(c.until, t.Now()), 0
			_, _ = task.Lease(op)
		}
	})
	leases := t.leases()
	return func() error { return errors.Join(s.check(), leases()) }
}

func (s *lockSearch) take(task keys.Task, c *contender, op kv.LeaseOp) bool {
	tries := s.Rand().IntN(8)
	if tries > 0 {
		op.Step, op.Wait = kv.Queue, kv.MaxLockWait
	}
	for range max(tries, 1) {
		asked := s.Now()
		token, err := task.Lease(op)
		if err == nil {
			c.token, c.from, c.until, c.placeUntil = token, s.Now(), asked+trusted, 0
			return true
		}
		// During an upgrade, the step may have been made without a queue.
		if op.Step == kv.Queue && errors.Is(err, kv.ErrCondition) && !s.Upgrading {
			if s.Now() >= c.placeUntil {
				c.queued = s.Now()
			}
			c.placeUntil = asked + trusted
		}
	}
	return false
}

func (s *lockSearch) hold(task keys.Task, c *contender, op kv.LeaseOp) {
	s.holders = append(s.holders, c)
	s.done["lock"]++
	if c.queued != 0 {
		s.done["lock after a wait"]++
	}
	for _, earlier := range s.all {
		if earlier.queued < c.asked && s.Now() < earlier.placeUntil && s.ClockError() == 0 {
			s.failf("%+v jumped the queue, in which %+v waits", *c, *earlier)
		}
	}
	for op.Step = kv.Renew; s.Rand().IntN(2) > 0 && task.Sleep(op.TTL/5) == nil; {
		asked := s.Now()
		if _, err := task.Lease(op); err == nil && s.Now() < c.until {
			c.until = asked + trusted
		}
	}
}

func (s *lockSearch) check() error {
	for i, a := range s.holders {
		for _, b := range s.holders[i+1:] {
			// One that hears of its turn in time has the lock, so it is after all who had it before.
			later := a.from < b.asked || b.from < b.until && s.ClockError() == 0
			if a.token == b.token || later && a.token > b.token {
				return fmt.Errorf("a fencing token did not grow: %+v, then %+v", *a, *b)
			}
			if b.from < min(a.until, b.until) && s.ClockError() == 0 {
				return fmt.Errorf("two held the lock at once: %+v and %+v", *a, *b)
			}
		}
	}
	return nil
}
