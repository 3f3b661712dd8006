package ring

import (
	"math"
	"time"
)

// Operations counts what has been asked of one peer since it started, through
// any interface.
type Operations struct {
	// Counts maps a kind of operation ("get", "put") and an outcome to a number.
	Counts map[string]map[Outcome]uint64 `json:"counts"`
	Reads  Latencies                     `json:"reads"`
	Writes Latencies                     `json:"writes"`
}

// Outcome is how an operation ended.
type Outcome string

// The outcomes. Only the last two are failures of the ring.
const (
	OutcomeDone      Outcome = "done"
	OutcomeNotFound  Outcome = "not_found"
	OutcomeCondition Outcome = "condition_failed"
	// OutcomeRefused is a request that was wrong, too large or not allowed.
	OutcomeRefused Outcome = "refused"
	OutcomeNotDone Outcome = "not_done"
	OutcomeUnknown Outcome = "unknown"
)

// LatencyBuckets is the number of buckets in Latencies.
const LatencyBuckets = 21

// LatencyBound returns the longest duration in a bucket. Each bound is twice the
// one before. The last bucket also has all that took longer.
func LatencyBound(bucket int) time.Duration { return 25 * time.Microsecond << bucket }

// Latencies is a histogram of how long operations took.
type Latencies struct {
	Buckets [LatencyBuckets]uint64 `json:"buckets"`
	Sum     time.Duration          `json:"sum_ns"`
}

// Count returns the number of operations.
func (l *Latencies) Count() (n uint64) {
	for _, count := range l.Buckets {
		n += count
	}
	return n
}

// Quantile estimates the time within which the share q of the operations ended.
// It returns 0 if there were none.
func (l *Latencies) Quantile(q float64) time.Duration {
	rank := q * float64(l.Count())
	for i, count := range l.Buckets {
		if count > 0 && rank <= float64(count) {
			return time.Duration(float64(LatencyBound(i)) * math.Exp2(rank/float64(count)-1))
		}
		rank -= float64(count)
	}
	return 0
}
