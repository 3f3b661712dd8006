// Package arc drives Raft for all of one peer's replicas. The ring is cut into arcs,
// each one a Raft group on the peers nearest its midpoint. This package elects leaders,
// replicates entries, copies snapshots, and starts and ends replicas. What an entry
// means, and where replicas belong, it leaves to its neighbours:
//
//	machine    what each operation does to an arc's records
//	placement  which peers should hold an arc, and the next step there
//	client     this peer's own operations, retried until they have an outcome
//	journal    the Raft logs, in one shared log on disk
//	directory  the descriptors that this peer knows
//	health     which peers are down or full, and what their clocks read
//	witness    peers whose disks have gone back in time
//
// A put goes from package client through serve.go (take it on), propose.go (batch it),
// replica.go (Raft), package journal and apply.go to package machine.
package arc
