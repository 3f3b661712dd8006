package ring

// Tolerance says what a ring can lose now, and still serve every key.
type Tolerance struct {
	// Summary completes "The ring can lose": "any one zone", "any one peer", "nothing".
	Summary string `json:"summary"`
	// Peers is how many peers may fail at once, whichever they are.
	Peers int `json:"peers"`
	// Zones lists the named zones of the peers that answered, in order.
	Zones []Zone `json:"zones,omitempty"`
	// Arcs counts the ring's arcs.
	Arcs int `json:"arcs"`
}

// Zone is a set of peers that may fail together.
type Zone struct {
	Name  string `json:"name"`
	Peers int    `json:"peers"`
	// Stops is the number of arcs that would have no majority without it.
	Stops int `json:"stops"`
}

// Replication is the ring's number of copies, and how far its arcs have followed.
type Replication struct {
	// Replicas is r.
	Replicas int `json:"replicas"`
	// Peers counts the members that answered. With fewer than r, each holds a copy.
	Peers int `json:"peers"`
	// Done counts those of the Arcs that have as many copies as they should.
	Arcs int `json:"arcs"`
	Done int `json:"done"`
}
