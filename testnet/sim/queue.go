package sim

import "time"

// queue is a four-way heap of events. Events of one instant keep their order.
// container/heap would box every element, which doubles the cost of a run.
type queue struct {
	heap []slot
	seq  uint64
}

type slot struct {
	at    time.Duration
	seq   uint64
	event *event
}

func (s slot) before(t slot) bool { return s.at < t.at || s.at == t.at && s.seq < t.seq }

func (q *queue) push(at time.Duration, e *event) {
	q.seq++
	s := slot{at, q.seq, e}
	q.heap = append(q.heap, s)
	i := len(q.heap) - 1
	for ; i > 0 && s.before(q.heap[(i-1)/4]); i = (i - 1) / 4 {
		q.heap[i] = q.heap[(i-1)/4]
	}
	q.heap[i] = s
}

func (q *queue) pop() slot {
	n := len(q.heap) - 1
	first, last := q.heap[0], q.heap[n]
	i := 0
	for 4*i+1 < n {
		least := 4*i + 1
		for child := least + 1; child < min(4*i+5, n); child++ {
			if q.heap[child].before(q.heap[least]) {
				least = child
			}
		}
		if !q.heap[least].before(last) {
			break
		}
		q.heap[i], i = q.heap[least], least
	}
	q.heap[i] = last
	q.heap[n] = slot{}
	q.heap = q.heap[:n]
	return first
}
