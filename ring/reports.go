// Package ring holds the words in which peers describe their ring: roles,
// status, routes and events. Clients import it without linking a peer.
package ring

import (
	"time"

	"github.com/kringle/kringle/guid"
)

// Status describes one peer.
type Status struct {
	ID   guid.ID `json:"id"`
	Ring guid.ID `json:"ring"`
	Role Role    `json:"role"`
	// Name is what people call the peer. Commands accept it in place of its ID.
	Name string `json:"name"`
	// Host is the name of the peer's machine.
	Host string `json:"host"`
	// Zone is empty for a peer that is a zone of its own.
	Zone string `json:"zone,omitempty"`
	// Ready says that the peer serves requests.
	Ready bool `json:"ready"`
	// Settled says that every arc that the peer holds has all the replicas that
	// the ring's size allows, up to date, on the right live peers.
	Settled bool `json:"settled"`
	// Unsettled says why the peer is not settled.
	Unsettled string    `json:"unsettled,omitempty"`
	LeafSet   []guid.ID `json:"leaf_set"`
	// Version is the release that the peer runs, and Level the highest feature level that it supports.
	Version string `json:"version"`
	Level   int    `json:"feature_level"`
	// DiskRoom is how many bytes the store may still take. At 0 a member's disk is full.
	DiskRoom int64 `json:"disk_room"`
	DiskFull bool  `json:"disk_full"`
	// API is the HOST:PORT of the peer's HTTP API, if it has one.
	API string `json:"api"`
	// Services maps the name of each service that the peer runs to its address.
	Services map[string]string `json:"services,omitempty"`
	// Addresses are the multiaddrs that other peers dial.
	Addresses []string  `json:"addresses"`
	Started   time.Time `json:"started"`
	// Reach says whether its links are direct, punched or relayed.
	Reach Reach `json:"reach"`
	// Replicas is the ring's number of copies of each key.
	Replicas int `json:"replicas"`
	// RingSize is exact while the leaf set covers the ring, then an estimate.
	RingSize int    `json:"ring_size"`
	Counts   Counts `json:"counts"`
	Load     Load   `json:"load"`
	// Losses tells, in a paragraph each, what damage to its disk has cost the peer's copies.
	Losses []string `json:"losses,omitempty"`
	// Figures holds what services have reported, such as bytes saved.
	Figures map[string]float64 `json:"figures,omitempty"`
	// Table holds the routing table's filled slots. An Overview leaves it out.
	Table []Slot `json:"table,omitempty"`
	// Arcs lists the peer's replicas. An Overview leaves it out.
	Arcs []ArcStatus `json:"arcs,omitempty"`
}

// Counts is what a peer holds now.
type Counts struct {
	Arcs    int   `json:"arcs"`
	Leading int   `json:"leading"`
	Bytes   int64 `json:"bytes"`
	// Links counts connected peers, and Guests the guests among them.
	Links  int `json:"links"`
	Guests int `json:"guests"`
	// Streams counts open bulk streams.
	Streams int `json:"streams"`
}

// Load is what a peer has done since it started.
type Load struct {
	// Reads and Writes count the operations that were asked of this peer.
	Reads  uint64 `json:"reads"`
	Writes uint64 `json:"writes"`
	// The rest counts messages between peers, without bulk streams.
	MessagesSent     uint64 `json:"messages_sent"`
	MessagesReceived uint64 `json:"messages_received"`
	MessagesDropped  uint64 `json:"messages_dropped"`
	BytesSent        uint64 `json:"bytes_sent"`
	BytesReceived    uint64 `json:"bytes_received"`
}

// Slot is one cell of a routing table: peers that share Row digits with its
// owner, and whose next digit is Digit. The nearest comes first.
type Slot struct {
	Row   int       `json:"row"`
	Digit int       `json:"digit"`
	Peers []guid.ID `json:"peers"`
	// RTT is the round trip to the first of Peers, or 0 if it is not measured.
	RTT time.Duration `json:"rtt_ns"`
}

// ArcStatus describes one replica.
type ArcStatus struct {
	Arc      string    `json:"arc"`
	Replicas []guid.ID `json:"replicas"`
	Leader   guid.ID   `json:"leader,omitzero"`
	Bytes    int64     `json:"bytes"`
	// Level is the feature level that the arc has switched on.
	Level int `json:"feature_level"`
}

// Overview describes every member that answered.
type Overview struct {
	// Coordinator is the live peer with the highest GUID.
	Coordinator guid.ID `json:"coordinator"`
	// Peers is in the order of GUIDs.
	Peers []Status `json:"peers"`
	// Tolerance says what the ring can lose now.
	Tolerance Tolerance `json:"tolerance"`
	// Names also has the members that are down, as far as the asked peer knows them.
	Names Names `json:"names"`
	// RelayWarning is set if the ring depends on one relay.
	RelayWarning string `json:"relay_warning,omitempty"`
	// Unreached lists the GUID prefixes whose peers did not answer in time.
	Unreached []string `json:"unreached,omitempty"`
	// Upgrades lists the features that wait for peers with an older release.
	Upgrades []Upgrade `json:"upgrades,omitempty"`
	// Unavailable lists the arcs that have no live majority.
	Unavailable []Outage `json:"unavailable"`
	// Start lists the stopped peers that hold replicas of those arcs.
	Start []Absent `json:"start"`
}

// Upgrade is a feature level that some peers support, and others do not.
type Upgrade struct {
	Level    int       `json:"feature_level"`
	Feature  string    `json:"feature"`
	WaitsFor []guid.ID `json:"waits_for"`
}

// Outage is an arc that has no live majority.
type Outage struct {
	Arc string `json:"arc"`
	// Lost says that starting peers will not bring a majority back, so it needs a recovery.
	Lost bool `json:"lost,omitempty"`
	// Missing names its replicas that take no part: they are down, or have lost their vote.
	Missing []guid.ID `json:"missing"`
	// Holder has the best copy that is left, if any is.
	Holder guid.ID `json:"holder,omitzero"`
	// Torn is set only by a recovery and its plan. A transaction is listed under one of its arcs.
	Torn []Torn `json:"torn,omitempty"`
}

// Absent is a stopped peer, with the addresses that it last had.
type Absent struct {
	ID        guid.ID  `json:"id"`
	Addresses []string `json:"addresses"`
}

// Location says where a key lives and how a request gets there.
type Location struct {
	GUID guid.ID `json:"guid"`
	// Route has the asking peer first and the root last.
	Route []guid.ID `json:"route"`
	// Hops is Route with the overlay's rule for each step.
	Hops []Hop  `json:"hops"`
	Arc  string `json:"arc"`
	// Replicas is empty if the arc's descriptor is unavailable.
	Replicas []guid.ID `json:"replicas"`
	// Leader is the replica that leads the arc, if it is known.
	Leader guid.ID `json:"leader,omitzero"`
}

// Hop is one peer on a route, and the rule that chose it.
type Hop struct {
	Peer guid.ID `json:"peer"`
	Rule string  `json:"rule"`
}

// EventKind says what an Event reports.
type EventKind string

// The kinds of Event.
const (
	EventReady      EventKind = "ready"
	EventJoined     EventKind = "joined"
	EventSuspected  EventKind = "suspected"
	EventAlive      EventKind = "alive"
	EventDead       EventKind = "dead"
	EventDeparted   EventKind = "departed"
	EventEvicted    EventKind = "evicted"
	EventRepaired   EventKind = "leaf set repaired"
	EventArcMoved   EventKind = "arc moved"
	EventArcSplit   EventKind = "arc split"
	EventArcElected EventKind = "arc elected"
	EventArcRetired EventKind = "arc retired"
	// EventGap says that the reader fell behind, and missed events.
	EventGap EventKind = "gap"
)

// Event is something that happened to the ring, as one peer saw it.
type Event struct {
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`
	Peer guid.ID   `json:"peer,omitzero"`
	// Arc and Replicas belong to the events of arcs.
	Arc      string    `json:"arc,omitempty"`
	Replicas []guid.ID `json:"replicas,omitempty"`
}
