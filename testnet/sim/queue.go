package sim

import (
	"slices"
	"time"
)

const (
	// A heap of up to this many events stays in the processor's cache.
	smallHeap = 1024
	// pileShift makes piles about a millisecond wide.
	pileShift = 20
)

// queue orders events by time, and those of one instant as they came. In a large
// world the later ones wait in unsorted piles, and only the next pile is sorted.
type queue struct {
	next   heap
	piles  map[time.Duration][]slot // by the time at which each starts
	starts heap
	opened time.Duration // the start of the latest pile to enter next
	seq    uint64
}

func (q *queue) push(at time.Duration, e *event) {
	q.seq++
	s, start := slot{at, q.seq, e}, at>>pileShift<<pileShift
	if start <= q.opened || len(q.starts) == 0 && len(q.next) < smallHeap {
		q.next.push(s)
		return
	}
	pile := q.piles[start]
	if pile == nil {
		q.starts.push(slot{at: start})
	}
	q.piles[start] = append(pile, s)
}

// peek returns the time of the next event, if there is one. Call it before pop.
func (q *queue) peek() (time.Duration, bool) {
	for len(q.starts) > 0 && (len(q.next) == 0 || q.starts[0].at <= q.next[0].at) {
		q.opened = q.starts.pop().at
		// Most timers are stopped by now. This tight loop also fetches the
		// events and their nodes from memory many at a time.
		for _, s := range slices.DeleteFunc(q.piles[q.opened], func(s slot) bool { return s.event.void() }) {
			q.next.push(s)
		}
		delete(q.piles, q.opened)
	}
	if len(q.next) == 0 {
		return 0, false
	}
	return q.next[0].at, true
}

func (q *queue) pop() slot { return q.next.pop() }

// heap is a four-way heap. container/heap would box every element, which
// doubles the cost of a run.
type heap []slot

type slot struct {
	at    time.Duration
	seq   uint64
	event *event
}

func (s slot) before(t slot) bool { return s.at < t.at || s.at == t.at && s.seq < t.seq }

func (p *heap) push(s slot) {
	h := append(*p, s)
	*p = h
	i := len(h) - 1
	for ; i > 0 && s.before(h[(i-1)/4]); i = (i - 1) / 4 {
		h[i] = h[(i-1)/4]
	}
	h[i] = s
}

func (p *heap) pop() slot {
	h := *p
	n := len(h) - 1
	first, last := h[0], h[n]
	i := 0
	for 4*i+1 < n {
		least := 4*i + 1
		for child := least + 1; child < min(4*i+5, n); child++ {
			if h[child].before(h[least]) {
				least = child
			}
		}
		if !h[least].before(last) {
			break
		}
		h[i], i = h[least], least
	}
	h[i] = last
	h[n] = slot{}
	*p = h[:n]
	return first
}
