package keys

import (
	"testing"
	"time"
)

func TestWindowFitsTheLine(t *testing.T) {
	for perChunk, want := range map[time.Duration]int{time.Millisecond: maxWindow, 500 * time.Millisecond: 3, 4 * time.Second: 1} {
		var line pace
		for range 100 {
			line.note(&call{ended: true, took: perChunk * time.Duration(line.window())})
		}
		if line.window() != want {
			t.Errorf("at %v for a chunk, the window is %d", perChunk, line.window())
		}
	}
}
