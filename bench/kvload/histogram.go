package kvload

import (
	"math"
	"sync/atomic"
	"time"
)

// bucketsPerDoubling makes each bucket about 1% wide.
const bucketsPerDoubling = 64

// histogram counts latencies in constant memory.
type histogram [64 * bucketsPerDoubling]atomic.Int64

func (h *histogram) add(d time.Duration) {
	h[int(math.Log2(float64(max(d, 1)))*bucketsPerDoubling)].Add(1)
}

func (h *histogram) count() (n int64) {
	for i := range h {
		n += h[i].Load()
	}
	return n
}

func (h *histogram) quantile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(h.count())))
	for i := range h {
		if rank -= h[i].Load(); rank <= 0 {
			return time.Duration(math.Exp2((float64(i) + 0.5) / bucketsPerDoubling))
		}
	}
	return 0
}

// Round cuts a latency to three figures.
func Round(d time.Duration) time.Duration {
	return d.Round(time.Duration(math.Pow(10, math.Floor(math.Log10(float64(max(d, 100))))-2)))
}
