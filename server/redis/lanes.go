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
	// turnsFor is how long after a conflict batches hold their keys from the start. Peers then
	// take turns, which costs less than the attempts that all but one of them would lose.
	turnsFor = time.Second
	// maxHot bounds the keys whose conflicts are remembered.
	maxHot = 1024
)

// lanes keeps this peer's jobs on one key from undoing each other's work. Those that come
// while one commits wait in its lane, and then commit together. So a hot key takes one
// write for a batch, where n jobs by themselves would take n² attempts.
type lanes struct {
	ctx context.Context

	mu    sync.Mutex
	byKey map[laneKey]*lane
	// lostAt has the time of the latest conflict on a key.
	lostAt map[laneKey]time.Time
}

type laneKey struct {
	grant *tokens.Grant
	key   string
}

type lane struct {
	keys    []laneKey
	waiting []*job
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
	for _, r := range j.reads {
		if key := (laneKey{j.conn.grant, r.key}); s.byKey[key] == nil {
			s.byKey[key], l.keys = l, append(l.keys, key)
		}
	}
}

// take adds a lane's waiting jobs to a list, for as long as they fit.
func (s *lanes) take(l *lane, jobs []*job) []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(len(l.waiting), maxBatch-len(jobs))
	jobs, l.waiting = append(jobs, l.waiting[:n]...), l.waiting[n:]
	return jobs
}

// hotKeys lists a lane's keys on which this peer has lately lost to another writer.
func (s *lanes) hotKeys(l *lane) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range l.keys {
		if at, lost := s.lostAt[key]; lost && time.Since(at) < turnsFor {
			keys = append(keys, key.key)
		}
	}
	return keys
}

// commit attempts one batch, and then ends the lane. The jobs that are left are placed
// anew, those that have lost first, with the keys that they have turned out to read.
func (s *lanes) commit(l *lane) {
	b := &batch{jobs: s.take(l, nil), more: func(jobs []*job) []*job { return s.take(l, jobs) }}
	if slices.ContainsFunc(b.jobs, func(j *job) bool { return j.writes }) {
		b.held = s.hotKeys(l)
	}
	again := b.attempt(s.ctx)
	for _, j := range b.jobs {
		if !slices.Contains(again, j) {
			close(j.done)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if b.view.lostKey != "" {
		if len(s.lostAt) >= maxHot {
			clear(s.lostAt)
		}
		s.lostAt[laneKey{b.jobs[0].conn.grant, b.view.lostKey}] = time.Now()
	}
	for _, key := range l.keys {
		delete(s.byKey, key)
	}
	for _, j := range append(again, l.waiting...) {
		s.place(j)
	}
}
