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
}

// poolKey keeps jobs that cannot lose to another writer away from those that can.
type poolKey struct {
	grant         *tokens.Grant
	reads, writes bool
}

// run returns when the job has its outcome, which may be errApart.
func (p *pools) run(j *job) {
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
}

func (p *pools) commit(key poolKey, batch []*job) {
	next := sync.OnceFunc(func() { p.startNext(key) })
	defer time.AfterFunc(poolWait, next).Stop()
	defer next()

	v := batch[0].conn.newView(p.ctx)
	err := v.transact(batch)
	v.payer.release(v.charged)
	for _, j := range batch {
		switch {
		case unmet(err), len(batch) > 1 && (j.err != nil || err != nil && !errors.Is(err, kv.ErrUnknown)):
			j.err = errApart // The failure may be another's.
		case j.err == nil:
			j.fail(err)
		}
		close(j.done)
	}
}

func (p *pools) startNext(key poolKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	jobs := p.waiting[key]
	if len(jobs) == 0 {
		delete(p.waiting, key)
		return
	}
	n := 1
	for calls := len(jobs[0].calls); n < len(jobs) && calls+len(jobs[n].calls) <= maxRun; n++ {
		calls += len(jobs[n].calls)
	}
	p.waiting[key] = jobs[n:]
	go p.commit(key, jobs[:n:n])
}
