//go:build linux

// Package cputime measures the processor time of running processes. Unlike the
// time on the clock, that says much even on a busy machine.
package cputime

import (
	"time"

	"golang.org/x/sys/unix"
)

// Meter counts from its Start.
type Meter struct {
	pids   []int
	before time.Duration
}

// Start begins to count the time of all threads of these processes.
func Start(pids ...int) Meter { return Meter{pids, total(pids)} }

// Used returns their time so far. They must still be running.
func (m Meter) Used() time.Duration { return total(m.pids) - m.before }

func total(pids []int) (sum time.Duration) {
	for _, pid := range pids {
		// This is the clock that clock_getcpuclockid(3) names.
		clock := int32(^pid<<3 | 2)
		var used unix.Timespec
		if unix.ClockGettime(clock, &used) == nil {
			sum += time.Duration(used.Nano())
		}
	}
	return sum
}
