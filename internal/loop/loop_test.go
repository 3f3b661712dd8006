package loop

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

type diary struct{ lines []string }

func (d *diary) Receive(guid.ID, ring.Role, wire.Message) { d.lines = append(d.lines, "message") }
func (d *diary) Flush()                                   {}

func (d *diary) note(line string) func() { return func() { d.lines = append(d.lines, line) } }

func TestTimersFireInOrderAndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, d := New(), new(diary)
		l.Post(func() {
			l.After(time.Hour, l.Stop)
			l.After(2*time.Second, d.note("second"))
			l.After(2*time.Second, d.note("third"))
			stopped := l.After(3*time.Second, d.note("stopped"))
			l.After(time.Second, func() {
				d.note("first at " + l.Now().String())()
				stopped.Stop()
				stopped.Stop()
				l.After(0, d.note("at once"))
				l.Echo(guid.ID{}, nil)
			})
		})
		l.Run(d)
		if want := []string{"first at 1s", "message", "at once", "second", "third"}; !slices.Equal(d.lines, want) {
			t.Fatalf("got %q", d.lines)
		}
	})
}

func TestDeliverWaitsForALoopThatIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		var delivered atomic.Int32
		go func() {
			for range 3 {
				l.Deliver(guid.ID{}, ring.Member, []wire.Message{nil}, maxBacklog)
				delivered.Add(1)
			}
			l.Stop()
		}()
		synctest.Wait()
		if n := delivered.Load(); n != 1 {
			t.Fatalf("%d batches were taken", n)
		}
		d := new(diary)
		if l.Run(d); len(d.lines) != 3 {
			t.Fatalf("got %q", d.lines)
		}
	})
}

func TestBatchesNeverOverlapAndNoneIsLeftBehind(t *testing.T) {
	l, d := New(), new(diary)
	const callers, calls = 4, 2000
	count := func() {
		if d.note("")(); len(d.lines) == 2*callers*calls {
			l.Stop()
		}
	}
	for range callers {
		go func() {
			for range calls {
				l.Assist(func() { l.After(0, count) })
				l.Post(count)
			}
		}()
	}
	if l.Run(d); len(d.lines) != 2*callers*calls {
		t.Fatalf("%d calls ran", len(d.lines))
	}
}

func TestAcceptedPostsRunDespiteAStop(t *testing.T) {
	l, d := New(), new(diary)
	l.Post(d.note("before"))
	l.Stop()
	accepted := l.Post(d.note("after"))
	if l.Run(d); accepted || !slices.Equal(d.lines, []string{"before"}) {
		t.Fatalf("accepted: %v; ran %q", accepted, d.lines)
	}
}
