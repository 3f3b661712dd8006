package machine_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func TestArchiveIsReadOnceForManyPages(t *testing.T) {
	s := newScript(io.Discard)
	s.do("poll key*")
	const writes = 100
	for i := range writes {
		s.do(fmt.Sprint("put key", i%7, " value"))
	}
	s.do("snapshot")
	scans := 0
	resume := func(want int) {
		t.Helper()
		op := &wire.Op{Op: kv.Op{Kind: wire.Poll, Version: 1}, Watch: &wire.Watch{Report: wire.Patterns{{Key: "key", Prefix: true}}, PageBytes: 100}}
		for more, next := true, kv.Version(2); more; {
			reading := sure(s.machine.Read(op, 0, s.now))
			if reading.Slow != nil {
				scans++
				reading = run(reading.Slow())
			}
			for _, item := range reading.Result.Items {
				if item.Version != next {
					t.Fatalf("version %d came in the place of %d", item.Version, next)
				}
				next++
			}
			op.Version, more = reading.Result.Version, reading.Result.More
			if op.Version != next-1 || !more && op.Version != s.machine.Header().Version {
				t.Fatalf("a page ended at version %d, after the change with %d", op.Version, next-1)
			}
		}
		if scans != want {
			t.Fatalf("the archive has been read %d times, want %d", scans, want)
		}
	}
	resume(1)
	s.do("put key0 later")
	s.machine.TrimRecalled(1 << 20)
	resume(1)
	s.machine.TrimRecalled(1 << 20)
	s.machine.TrimRecalled(1 << 20)
	resume(2)
}
