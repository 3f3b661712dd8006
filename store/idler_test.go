package store

import (
	"fmt"
	"runtime/pprof"
	"strings"
	"testing"
)

func compactorsRun() bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return strings.Contains(stacks.String(), "runCompactor")
}

func TestCompactorsStopWhileIdleAndStartAgainForWrites(t *testing.T) {
	b, want := openBench(t, t.TempDir(), Options{}), contentsMap{}
	if !compactorsRun() {
		t.Fatal("this test no longer sees Badger's compactors")
	}
	paused := func() bool { return b.records.idler.pause.Load() != nil }
	eventually(t, "the compactors stop", func() bool { return paused() && !compactorsRun() })
	for i := range 3 {
		b.fill(want, fmt.Sprint(i), 500, strings.Repeat("v", 1000))
	}
	eventually(t, "they run again", func() bool { return !paused() && compactorsRun() })
	eventually(t, "they stop again", paused)
	b = b.reopen(Options{})
	defer b.Close()
	b.expectAll(want)
}
