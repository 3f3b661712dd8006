package simring_test

import (
	"fmt"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/kv"
)

// tenure is one holder's time with the lock.
type tenure struct {
	token kv.Version
	// It asked at asked, and trusted its lease between from and until.
	asked, from, until time.Duration
}

// locks has contenders take, renew, release and abandon one lock.
func (t *tasks) locks() func() error {
	var tenures []*tenure
	contenders := 0
	t.every(200*time.Millisecond, func(_ *simring.Peer, task keys.Task) {
		contenders++
		op, asked := kv.LeaseOp{Name: "job", Holder: fmt.Sprint(contenders), TTL: kv.MinLease}, t.Now()
		token, err := task.Lease(op)
		if err != nil {
			return
		}
		trusted := op.TTL / 4 * 3
		held := &tenure{token, asked, t.Now(), asked + trusted}
		tenures = append(tenures, held)
		t.done["lock"]++
		for op.Step = kv.Renew; t.Rand().IntN(3) > 0 && task.Sleep(op.TTL/5) == nil; {
			asked = t.Now()
			if _, err := task.Lease(op); err == nil && t.Now() < held.until {
				held.until = asked + trusted
			}
		}
		if op.Step = kv.Release; t.Rand().IntN(4) > 0 {
			held.until = min(held.until, t.Now())
			_, _ = task.Lease(op)
		}
	})
	return func() error {
		for i, a := range tenures {
			for _, b := range tenures[i+1:] {
				if a.token == b.token || a.from < b.asked && a.token > b.token {
					return fmt.Errorf("a fencing token did not grow: %+v, then %+v", *a, *b)
				}
				if b.from < min(a.until, b.until) && t.ClockError() == 0 {
					return fmt.Errorf("two held the lock at once: %+v and %+v", *a, *b)
				}
			}
		}
		return nil
	}
}
