package ring

import (
	"time"

	"github.com/kringle/kringle/guid"
)

// Checkup is what "peer doctor" finds.
type Checkup struct {
	// Peers has the members that answered, in the order of GUIDs.
	Peers []Health `json:"peers"`
	// Names also has members that have not answered.
	Names Names `json:"names"`
	// Findings is empty if all is well.
	Findings []Finding `json:"findings"`
}

// Health describes what a member needs from its machine and its network.
type Health struct {
	ID      guid.ID `json:"id"`
	Name    string  `json:"name"`
	Release string  `json:"release"`
	Reach   Reach   `json:"reach"`
	// Clock is the member's own. ClockAhead is how far it is ahead of the
	// ring's median at least, and negative if it is behind.
	Clock      time.Time     `json:"clock"`
	ClockAhead time.Duration `json:"clock_ahead_ns"`
	// Room is how many more bytes its store will take.
	Room int64 `json:"room"`
	// FileLimit is how many files it may have open. FilesShort says that it nearly has.
	FileLimit  int  `json:"file_limit"`
	FilesShort bool `json:"files_short"`
	// Incompatible describes the peers that it has lately refused for their version.
	Incompatible map[guid.ID]string `json:"incompatible,omitempty"`
}

// Finding is one thing that is wrong.
type Finding struct {
	// Check is reachability, clock, disk, files or version.
	Check string `json:"check"`
	// Peer is zero if it concerns the whole ring.
	Peer guid.ID `json:"peer,omitzero"`
	// Text gives the cause and the next step.
	Text string `json:"text"`
}
