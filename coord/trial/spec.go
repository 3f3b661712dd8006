// Package trial turns a request to run an algorithm into processes, records what
// they do, and judges the record: did the algorithm's properties hold, and what
// did it cost beside its bound? Package testnet/simcoord runs a trial in the
// simulator. Importing this package lets a dht.Node run them across a live ring.
package trial

import (
	"time"

	"github.com/kringle/kringle/coord/run"
)

// What is asked of a run and what comes of it. They are defined in package run, so
// that package dht can name them without linking the algorithms.
type (
	Spec    = run.Spec
	Lie     = run.Lie
	Program = run.Program
	Report  = run.Report
	Check   = run.Check
	Cost    = run.Cost
	Process = run.Process
	Entry   = run.Entry
)

// The lies.
const (
	Contradict = run.Contradict
	Split      = run.Split
	Erratic    = run.Erratic
	Silent     = run.Silent
)

// Limits of a run.
const (
	MaxNodes     = 2000
	MaxLiveNodes = 128
	// MaxMessages ends a run that has gone on too long.
	MaxMessages = 20_000_000
	// MaxTraced is how many messages and outcomes one process keeps for a report.
	MaxTraced = 5000
	// MaxData bounds the Data of a Program's message, and its Input.
	MaxData = 64 << 10
	// MaxTimeout bounds Spec.Timeout.
	MaxTimeout = 10 * time.Minute
)
