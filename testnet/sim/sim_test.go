package sim

import (
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

func TestEventsHappenInOrderInWorldsSmallAndLarge(t *testing.T) {
	for _, pending := range []int{10, 5 * smallHeap} {
		w := New(1)
		made, happened, stopped, last, lastAt := 0, 0, 0, 0, time.Duration(-1)
		var plan func()
		plan = func() {
			if made++; made > 10*pending {
				return
			}
			wait := time.Duration(w.Rand().IntN(200)) * 300 * time.Microsecond
			number, due := made, w.Now()+wait
			timer := w.After(wait, func() {
				if w.Now() != due || due < lastAt || due == lastAt && number < last {
					t.Fatalf("event %d, due at %v, happened at %v, after event %d at %v", number, due, w.Now(), last, lastAt)
				}
				happened, last, lastAt = happened+1, number, due
				plan()
			})
			if number%7 == 0 {
				timer.Stop()
				stopped++
				plan()
			}
		}
		for range pending {
			plan()
		}
		for !w.Idle() {
			w.Run(700 * time.Microsecond)
		}
		if happened+stopped != 10*pending {
			t.Fatalf("%d events happened and %d were stopped, of %d", happened, stopped, 10*pending)
		}
	}
}

type inbox struct{ got int }

func (i *inbox) Receive(guid.ID, proc.Message) { i.got++ }

func TestOnlyTheFirstMessageWaitsForADial(t *testing.T) {
	w, in := New(1), &inbox{}
	a, b := w.Add(guid.ID{Lo: 1}), w.Add(guid.ID{Lo: 2})
	b.Run(in)
	a.CountDials()
	for i, want := range []time.Duration{7 * time.Millisecond, time.Millisecond} {
		start, connected := w.Now(), a.Connected(b.Self())
		a.Send(b.Self(), "hello")
		if w.RunUntil(func() bool { return in.got > i }, time.Second); w.Now()-start != want || connected != (i > 0) {
			t.Fatalf("message %d took %v, want %v; connected: %v", i, w.Now()-start, want, connected)
		}
	}
}
