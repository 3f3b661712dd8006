package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kringle/kringle/kv"
)

const (
	// holdAfter is how often a job may lose to other writers before it makes them wait.
	holdAfter = 8
	// contendFor is how long it goes on after that.
	contendFor = 10 * time.Second
)

var errContended = fmt.Errorf("%w: other clients keep changing the keys", kv.ErrUnavailable)

// attempt runs jobs of one token in order, each on what the last has left, and commits them
// together. It returns those that must run again.
func attempt(ctx context.Context, jobs []*job) (again []*job) {
	c := jobs[0].conn
	v := c.newView(ctx)
	for _, j := range jobs {
		j.err = nil
	}
	err := v.transact(jobs)
	c.release(v.charged)
	overfull := func(j *job) bool { return errors.Is(j.err, kv.ErrTooLarge) }
	if len(jobs) > 1 && (err == nil && slices.ContainsFunc(jobs, overfull) || err != nil && !unmet(err) && divisible(err)) {
		// One job must not fail for another's size or rights.
		for _, j := range jobs {
			if err != nil || overfull(j) {
				again = append(again, attempt(ctx, []*job{j})...)
			}
		}
		return again
	}
	for _, j := range jobs {
		switch {
		case j.err != nil || err == nil:
		case unmet(err) && j.tryAgain(v):
			again = append(again, j)
		case unmet(err):
			j.err = errContended
		default:
			j.fail(err)
		}
	}
	return again
}

func (j *job) tryAgain(v *view) bool {
	j.losses++
	j.reads = distinct(append(j.reads, j.learned...))
	if j.losses < holdAfter {
		return true
	}
	j.contested = v.compared()
	if j.losses == holdAfter {
		j.giveUpAt = time.Now().Add(contendFor)
	}
	return time.Now().Before(j.giveUpAt)
}

// run reads what the jobs are likely to need, and runs them.
func (v *view) run(jobs []*job) error {
	var reads []read
	writes := false
	for _, j := range jobs {
		reads, writes = append(reads, j.reads...), writes || j.writes
	}
	reads = distinct(reads)
	v.entries = make(map[string]*entry, min(len(reads), maxKeys))
	if !writes && len(reads) > 1 {
		// Values that are too large for a snapshot are read one by one, and compared afterwards.
		err := v.takeSnapshot(reads)
		if err != nil && (jobs[0].inline || !errors.Is(err, kv.ErrTooLarge)) {
			return err
		}
	}
	if !v.snapshot {
		v.prefetch(reads)
	}
	for _, j := range jobs {
		v.runJob(j)
	}
	return nil
}

func (v *view) transact(jobs []*job) error {
	if starved := slices.IndexFunc(jobs, func(j *job) bool { return j.contested != nil }); starved >= 0 {
		return v.hold(jobs[starved].contested, func() error { return v.run(jobs) })
	}
	if err := v.run(jobs); err != nil || !slices.ContainsFunc(jobs, func(j *job) bool { return j.err == nil }) {
		return err
	}
	return v.commit()
}

// hold commits what run does while other writers of the keys wait.
func (v *view) hold(keys []string, run func() error) error {
	var ran bool
	var failure error
	_, err := v.store.Hold(v.ctx, keys, func() kv.Txn {
		ran, failure = true, run()
		return v.txn()
	})
	if !errors.Is(err, kv.ErrTooLarge) && !errors.Is(err, kv.ErrTooNew) && !errors.Is(err, kv.ErrDenied) {
		return cmp.Or(failure, err)
	}
	// Nothing can be held for a large value, in an old ring or by a reader. Chance must do.
	if !ran {
		time.Sleep(rand.N(20 * time.Millisecond))
		failure = run()
	}
	if failure != nil {
		return failure
	}
	return v.commit()
}
