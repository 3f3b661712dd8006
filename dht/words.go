package dht

import "github.com/kringle/kringle/ring"

// The words of package ring, so that a program that embeds a peer needs no
// second import.
type (
	Role       = ring.Role
	Invitation = ring.Invitation
	Status     = ring.Status
	Counts     = ring.Counts
	Load       = ring.Load
	Slot       = ring.Slot
	ArcStatus  = ring.ArcStatus
	RingStatus = ring.Overview
	Outage     = ring.Outage
	Absent     = ring.Absent
	Location   = ring.Location
	Hop        = ring.Hop
	Event      = ring.Event
	EventKind  = ring.EventKind
	Caller     = ring.Caller
	Stream     = ring.Stream
	Reply      = ring.Reply
)

// The roles.
const (
	Member    = ring.Member
	Guest     = ring.Guest
	ReadOnly  = ring.ReadOnly
	CacheOnly = ring.CacheOnly
)

// DefaultExpiry is how long a ticket admits peers unless told otherwise.
const DefaultExpiry = ring.DefaultExpiry

// The kinds of Event.
const (
	EventReady      = ring.EventReady
	EventJoined     = ring.EventJoined
	EventSuspected  = ring.EventSuspected
	EventAlive      = ring.EventAlive
	EventDead       = ring.EventDead
	EventDeparted   = ring.EventDeparted
	EventEvicted    = ring.EventEvicted
	EventRepaired   = ring.EventRepaired
	EventArcMoved   = ring.EventArcMoved
	EventArcSplit   = ring.EventArcSplit
	EventArcElected = ring.EventArcElected
	EventArcRetired = ring.EventArcRetired
	EventGap        = ring.EventGap
)
