package keys

import (
	"time"

	"github.com/kringle/kringle/kv"
)

const (
	// importBatchBytes is about 200 small keys, which an arc applies within a millisecond or two.
	importBatchBytes = 56 << 10

	// An import has this many calls, and bytes, in flight.
	minImportCalls, maxImportCalls = 3, 384
	minImportBytes, maxImportBytes = 2 * importBatchBytes, 8 << 20
	// importDelay is how much longer than its quickest a call may take before the window shrinks.
	importDelay = 15 * time.Millisecond
)

func importCost(op *kv.Op) int { return len(op.Key) + len(op.Value) + 128 }

// importWindow keeps enough in flight to fill a long line, but little enough that no queue
// grows. Other writers would wait in it.
type importWindow struct {
	// bytes are in flight, and extra is what is allowed beyond the least.
	bytes, extra int
	quickest     time.Duration
}

func (w *importWindow) open(calls int) bool {
	return calls < minImportCalls || calls < maxImportCalls && w.bytes < minImportBytes+w.extra
}

func (w *importWindow) sent(c *call) { w.bytes += c.op.Bytes() }

func (w *importWindow) ended(c *call) {
	bytes := c.op.Bytes()
	w.bytes -= bytes
	if w.quickest == 0 || c.took < w.quickest {
		w.quickest = c.took
	}
	// Arcs that are far away differ by more than those that are near.
	if c.took > 2*w.quickest+importDelay {
		w.extra = max(w.extra-bytes/2, 0)
	} else {
		w.extra = min(w.extra+bytes/4, maxImportBytes-minImportBytes)
	}
}
