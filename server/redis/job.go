package redis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/server/redis/script"
)

const (
	// holdAfter is how often a job may lose to other writers before it makes them wait.
	holdAfter = 8
	// contendFor is how long it goes on after that.
	contendFor = 10 * time.Second
)

var errContended = fmt.Errorf("%w: other clients keep changing the keys", kv.ErrUnavailable)

// job is calls of one connection that take effect at one moment.
type job struct {
	conn  *conn
	calls []*call
	reads []read
	// writes and scripted say that one of the calls does or is.
	writes, scripted bool
	// inline refuses to read a value over kv.MaxInline.
	inline bool
	// long gives scripts their full limits, since no other job waits.
	long bool

	// The rest is of its latest run, but for losses.
	err   error
	wrote bool
	// learned is what it has read beyond reads.
	learned  []read
	messages []pubsub.Publication
	losses   int
	// contested is the keys of the batch with which it lost.
	contested []string
	giveUpAt  time.Time
	done      chan struct{}
}

func (c *conn) newJob(calls []*call) *job {
	j := &job{conn: c, calls: calls, inline: len(calls) > 1}
	for _, k := range calls {
		j.reads = k.appendReads(j.reads)
		j.writes, j.scripted, j.inline = j.writes || k.writes, j.scripted || k.scripted, j.inline || k.inline
	}
	return j
}

// transact runs calls as one transaction, and sets their replies unless it fails.
func (c *conn) transact(calls ...*call) error {
	j := c.newJob(calls)
	j.err = errApart
	if j.suitsPool() {
		c.server.pools.run(j)
	}
	switch {
	case !errors.Is(j.err, errApart):
	case j.scripted || j.writes && len(j.reads) > 0:
		c.server.lanes.run(j)
	default:
		j.runAlone()
	}
	if errors.Is(j.err, script.ErrNotBrief) && len(calls) == 1 {
		j.long = true
		j.runAlone()
	}
	if j.err == nil && len(j.messages) > 0 {
		c.publishFor(j)
	}
	return j.err
}

func (j *job) suitsPool() bool {
	const maxPooledBytes = maxRunBytes / 32
	size := 0
	for _, k := range j.calls {
		size += k.cost
	}
	return len(j.calls) >= minPooled && size <= maxPooledBytes && !j.scripted && !j.conn.server.lanes.has(j)
}

// fail gives a job the error of its batch.
func (j *job) fail(err error) {
	j.err = err
	if errors.Is(err, kv.ErrUnknown) && !j.wrote {
		j.err = fmt.Errorf("%w: %s", kv.ErrUnavailable, err.Error())
	}
}

func (j *job) runAlone() {
	for left := []*job{j}; len(left) > 0; {
		left = attempt(j.conn.ctx, left)
	}
}

// divisible reports whether a transaction that has failed may succeed in parts.
func divisible(err error) bool {
	if errors.Is(err, kv.ErrUnknown) {
		return false
	}
	return !errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrTooNew)
}

// attempt runs jobs of one token in order, each on what the last has left, and commits them
// together. It returns those that must run again.
func attempt(ctx context.Context, jobs []*job) (again []*job) {
	c := jobs[0].conn
	v := c.newView(ctx)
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

func (v *view) transact(jobs []*job) error {
	var reads []read
	writes := false
	for _, j := range jobs {
		reads, writes = append(reads, j.reads...), writes || j.writes
		j.err = nil
	}
	reads = distinct(reads)
	v.entries = make(map[string]*entry, min(len(reads), maxKeys))
	runAll := func() {
		if !v.snapshot {
			v.prefetch(reads)
		}
		for _, j := range jobs {
			v.runJob(j)
		}
	}
	if starved := slices.IndexFunc(jobs, func(j *job) bool { return j.contested != nil }); starved >= 0 {
		return v.hold(jobs[starved].contested, runAll)
	}
	if !writes && len(reads) > 1 {
		// Values that are too large for a snapshot are read one by one, and compared afterwards.
		err := v.takeSnapshot(reads)
		if err != nil && (jobs[0].inline || !errors.Is(err, kv.ErrTooLarge)) {
			return err
		}
	}
	runAll()
	if !slices.ContainsFunc(jobs, func(j *job) bool { return j.err == nil }) {
		return nil
	}
	return v.commit()
}

// hold commits what run does while other writers of the keys wait.
func (v *view) hold(keys []string, run func()) error {
	ran := false
	_, err := v.store.Hold(v.ctx, keys, func() kv.Txn {
		run()
		ran = true
		return v.txn()
	})
	if !errors.Is(err, kv.ErrTooLarge) && !errors.Is(err, kv.ErrTooNew) && !errors.Is(err, kv.ErrDenied) {
		return err
	}
	// Nothing can be held for a large value, in an old ring or by a reader. Chance must do.
	if !ran {
		time.Sleep(rand.N(20 * time.Millisecond))
		run()
	}
	return v.commit()
}
