package redis

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/tokens"
)

const (
	// maxBatch bounds the jobs that commit together.
	maxBatch = 512
	// gatherFor is how long a lane that has won a contested key waits for its callers' next jobs.
	gatherFor = 2 * time.Millisecond
)

// lanes keeps this peer's jobs on one key from undoing each other's work. Those that come
// while one commits wait in its lane, and then commit together. So a hot key takes one
// write for a batch, where n jobs by themselves would take n² attempts.
type lanes struct {
	ctx context.Context

	mu    sync.Mutex
	byKey map[laneKey]*lane
}

type laneKey struct {
	grant *tokens.Grant
	key   string
}

type lane struct {
	keys    []laneKey
	waiting []*job
	// gathered, if set, is closed when the expected number wait.
	gathered chan struct{}
	expected int
}

// run returns when the job has its outcome.
func (s *lanes) run(j *job) {
	j.done = make(chan struct{})
	s.mu.Lock()
	s.place(j)
	s.mu.Unlock()
	<-j.done
}

// has reports whether a job that writes would wait in a lane.
func (s *lanes) has(j *job) bool {
	if !j.writes {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(j) != nil
}

// find returns the lane of one of a job's keys, or nil. It needs s.mu.
func (s *lanes) find(j *job) (l *lane) {
	for i := 0; l == nil && i < len(j.reads); i++ {
		l = s.byKey[laneKey{j.conn.grant, j.reads[i].key}]
	}
	return l
}

// place puts a job in its lane, or in a new one. It needs s.mu.
func (s *lanes) place(j *job) {
	l := s.find(j)
	if l == nil {
		l = new(lane)
		go s.commit(l)
	}
	l.waiting = append(l.waiting, j)
	if len(l.waiting) == l.expected {
		close(l.gathered)
	}
	for _, r := range j.reads {
		if key := (laneKey{j.conn.grant, r.key}); s.byKey[key] == nil {
			s.byKey[key], l.keys = l, append(l.keys, key)
		}
	}
}

// commit attempts one batch, and then ends the lane. The jobs that are left are placed
// anew, those that have lost first, with the keys that they have turned out to read.
func (s *lanes) commit(l *lane) {
	s.mu.Lock()
	n := min(len(l.waiting), maxBatch)
	batch := l.waiting[:n:n]
	l.waiting = l.waiting[n:]
	s.mu.Unlock()

	again := attempt(s.ctx, batch)
	gathers := len(again) == 0 && batch[0].losses > 0
	if gathers {
		s.mu.Lock()
		l.gathered, l.expected = make(chan struct{}), len(l.waiting)+len(batch)
		s.mu.Unlock()
	}
	for _, j := range batch {
		if !slices.Contains(again, j) {
			close(j.done)
		}
	}
	if gathers {
		// Other peers have the key meanwhile. The first job to come would spend a turn by itself.
		select {
		case <-l.gathered:
		case <-time.After(gatherFor):
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range l.keys {
		delete(s.byKey, key)
	}
	for _, j := range append(again, l.waiting...) {
		s.place(j)
	}
}
