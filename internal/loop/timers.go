package loop

import (
	"container/heap"
	"time"

	"github.com/kringle/kringle/proc"
)

// Now is the time since the loop was made.
func (l *Loop) Now() time.Duration { return time.Since(l.start) }

// After calls f on the loop once d has passed. Only the loop may call it.
func (l *Loop) After(d time.Duration, f func()) proc.Timer {
	l.serial++
	t := &timer{loop: l, at: l.Now() + min(max(d, 0), 1<<62), serial: l.serial, call: f}
	heap.Push(&l.timers, t)
	return t
}

// fireTimers leaves timers that it causes for the next batch, so that a chain
// of them cannot starve messages.
func (l *Loop) fireTimers() {
	now, last := l.Now(), l.serial
	if l.alarmAt <= now {
		l.alarmAt = 0
	}
	for len(l.timers) > 0 && l.timers[0].at <= now && l.timers[0].serial <= last {
		heap.Pop(&l.timers).(*timer).call()
	}
}

// setAlarm only ever moves the alarm earlier. Most timers are stopped, and one
// needless wake-up costs less than a reset for each.
func (l *Loop) setAlarm() {
	if len(l.timers) > 0 && (l.alarmAt == 0 || l.timers[0].at < l.alarmAt) {
		l.alarmAt = l.timers[0].at
		l.alarm.Reset(l.alarmAt - l.Now())
	}
}

type timer struct {
	loop   *Loop
	at     time.Duration
	serial uint64
	call   func()
	// index is the timer's place in the heap, or -1.
	index int
}

func (t *timer) Stop() {
	if t.index >= 0 {
		heap.Remove(&t.loop.timers, t.index)
	}
}

// timers is a heap, the earliest first.
type timers []*timer

func (h timers) Len() int { return len(h) }

func (h timers) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].serial < h[j].serial
}

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timers) Push(x any) {
	t := x.(*timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.index = nil, (*h)[:last], -1
	return t
}
