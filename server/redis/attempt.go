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
	holdAfter = 3
	// contendFor is how long it goes on after that.
	contendFor = 10 * time.Second
)

var errContended = fmt.Errorf("%w: other clients keep changing the keys", kv.ErrUnavailable)

// batch is jobs of one token that run in order, each on what the last has left, and commit together.
type batch struct {
	jobs []*job
	// held, if set, is keys whose other writers must wait. Getting them takes a while, and
	// more then adds the jobs that have come meanwhile.
	held []string
	more func(jobs []*job) []*job
	view *view
}

func batchOf(j *job) *batch { return &batch{jobs: []*job{j}} }

// commit makes one attempt, and leaves its outcome for the caller to give to the jobs.
func (b *batch) commit(ctx context.Context) error {
	v := b.jobs[0].conn.newView(ctx)
	defer func() { v.payer.release(v.charged) }()
	b.view = v
	for _, j := range b.jobs {
		j.err = nil
		if j.contested != nil {
			b.held = j.contested
		}
	}
	if len(b.held) > 0 {
		return v.hold(b.held, func() error {
			if b.more != nil {
				b.jobs = b.more(b.jobs)
			}
			return v.run(b.jobs)
		})
	}
	if err := v.run(b.jobs); err != nil || !slices.ContainsFunc(b.jobs, func(j *job) bool { return j.err == nil }) {
		return err
	}
	return v.commit()
}

// attempt gives the jobs their outcomes, but for those that it returns, which must run again.
func (b *batch) attempt(ctx context.Context) (again []*job) {
	err := b.commit(ctx)
	jobs := b.jobs
	overfull := func(j *job) bool { return errors.Is(j.err, kv.ErrTooLarge) }
	if len(jobs) > 1 && (err == nil && slices.ContainsFunc(jobs, overfull) || err != nil && !unmet(err) && divisible(err)) {
		// One job must not fail for another's size or rights.
		for _, j := range jobs {
			if err != nil || overfull(j) {
				again = append(again, batchOf(j).attempt(ctx)...)
			}
		}
		return again
	}
	for _, j := range jobs {
		switch {
		case j.err != nil || err == nil:
		case unmet(err) && j.tryAgain(b.view):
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

// hold commits what run does while other writers of the keys wait.
func (v *view) hold(keys []string, run func() error) error {
	var ran bool
	var failure error
	var txn kv.Txn
	outcome, err := v.store.Hold(v.ctx, keys, func() kv.Txn {
		ran, failure = true, run()
		txn = v.txn()
		return txn
	})
	v.note(txn, outcome, err)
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
