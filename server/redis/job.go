package redis

import (
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/server/redis/script"
)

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
		if k.finished {
			continue
		}
		j.reads = k.appendReads(j.reads)
		j.writes, j.scripted, j.inline = j.writes || k.writes, j.scripted || k.scripted, j.inline || k.inline
	}
	return j
}

// transact runs calls as one transaction, and sets their replies unless it fails.
func (c *conn) transact(calls ...*call) error {
	j := c.newJob(calls)
	switch {
	case j.suitsPool() && c.server.pools.run(j):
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
	for again := true; again; {
		again = len(batchOf(j).attempt(j.conn.ctx)) > 0
	}
}

// divisible reports whether a transaction that has failed may succeed in parts.
func divisible(err error) bool {
	if errors.Is(err, kv.ErrUnknown) {
		return false
	}
	return !errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrTooNew)
}
