package store

import "sync"

// queue hands jobs from the event loop, which must never block, to one worker.
// The loop bounds it, by holding back work while the disk is behind.
type queue[T any] struct {
	mu     sync.Mutex
	ready  sync.Cond
	jobs   []T
	closed bool
}

func (q *queue[T]) init() { q.ready.L = &q.mu }

func (q *queue[T]) push(job T) {
	q.mu.Lock()
	q.jobs = append(q.jobs, job)
	q.mu.Unlock()
	q.ready.Signal()
}

func (q *queue[T]) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.ready.Signal()
}

// batches yields all waiting jobs at once, until the queue is closed and empty.
func (q *queue[T]) batches(yield func([]T) bool) {
	for {
		q.mu.Lock()
		for len(q.jobs) == 0 && !q.closed {
			q.ready.Wait()
		}
		jobs := q.jobs
		q.jobs = nil
		q.mu.Unlock()
		if len(jobs) == 0 || !yield(jobs) {
			return
		}
	}
}
