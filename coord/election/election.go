// Package election holds algorithms that choose one leader. Each process reports
// the leader as a coord.Elected outcome. Bully and ChangRoberts bear crashes, and
// report again whenever the leader changes.
package election

// The kinds of message that several elections send.
const (
	// Election puts a candidate forward.
	Election = "election"
	// Leader announces the winner.
	Leader = "leader"
)
