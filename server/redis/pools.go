package redis

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
)

const (
	// minPooled is the fewest calls for which a job waits for others.
	minPooled = 4
	// poolWait is how long a slow batch holds up the next.
	poolWait = 50 * time.Millisecond

	// Large batches of several peers are bound to share some keys, and each would start again
	// many times. So for turnsFor after a conflict, a peer's batches hold turnKey, which is
	// never read or written, and the peers take turns.
	turnKey = "\x00turn"
)

// errApart says that a job has had no effect, and must run apart from the others.
var errApart = errors.New("the batch has failed")

// pools commits the pipelines of several connections together. A transaction costs a few
// steps at each of its arcs, so a large one costs little more for each key than a plain
// operation does, and a small one three times as much.
type pools struct {
	ctx context.Context

	mu sync.Mutex
	// waiting has an entry, which may be empty, for each pool that has a batch under way.
	waiting map[poolKey][]*job
	// conflictAt is when a batch last met another writer.
	conflictAt time.Time
}

// poolKey keeps jobs that cannot lose to another writer away from those that can.
type poolKey struct {
	grant         *tokens.Grant
	reads, writes bool
}

// run reports whether the job has its outcome.
func (p *pools) run(j *job) bool {
	key := poolKey{j.conn.grant, len(j.reads) > 0, j.writes}
	j.done = make(chan struct{})
	p.mu.Lock()
	others, busy := p.waiting[key]
	if busy {
		p.waiting[key] = append(others, j)
	} else {
		p.waiting[key] = nil
	}
	p.mu.Unlock()
	if !busy {
		p.commit(key, []*job{j})
	}
	<-j.done
	return !errors.Is(j.err, errApart)
}

func (p *pools) commit(key poolKey, jobs []*job) {
	next := sync.OnceFunc(func() { p.startNext(key) })
	defer time.AfterFunc(poolWait, next).Stop()
	defer next()

	b := &batch{jobs: jobs, more: func(jobs []*job) []*job { return p.fill(key, jobs) }}
	if key.writes && p.takesTurns() {
		b.held = []string{turnKey}
	}
	err := b.commit(p.ctx)
	if b.view.contended {
		p.mu.Lock()
		p.conflictAt = time.Now()
		p.mu.Unlock()
	}
	for _, j := range b.jobs {
		switch {
		case unmet(err), len(b.jobs) > 1 && (j.err != nil || err != nil && !errors.Is(err, kv.ErrUnknown)):
			j.err = errApart // The failure may be another's.
		case j.err == nil:
			j.fail(err)
		}
		close(j.done)
	}
}

func (p *pools) takesTurns() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.conflictAt) < turnsFor
}

// fill adds waiting jobs to a batch, for as long as they fit.
func (p *pools) fill(key poolKey, list []*job) []*job {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fillLocked(key, list)
}

func (p *pools) fillLocked(key poolKey, list []*job) []*job {
	calls := 0
	for _, j := range list {
		calls += len(j.calls)
	}
	for jobs := p.waiting[key]; len(jobs) > 0 && calls+len(jobs[0].calls) <= maxRun; jobs = jobs[1:] {
		list, calls = append(list, jobs[0]), calls+len(jobs[0].calls)
		p.waiting[key] = jobs[1:]
	}
	return list
}

func (p *pools) startNext(key poolKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if jobs := p.fillLocked(key, nil); len(jobs) > 0 {
		go p.commit(key, jobs)
	} else {
		delete(p.waiting, key)
	}
}
