package kv

import (
	"fmt"
	"slices"
)

// EventKind says what an Event reports.
type EventKind uint8

// The kinds of Event.
const (
	// Watching comes first. Each write that starts after it is reported.
	Watching EventKind = iota
	// Written reports a Put, an Add or a Touch.
	Written
	Removed
	Expired
	// Gap says that changes may have been missed: read the keys again.
	Gap
)

var eventNames = []string{"watching", "put", "removed", "expired", "gap"}

// String returns the kind as one word.
func (k EventKind) String() string {
	if int(k) >= len(eventNames) {
		return fmt.Sprintf("event-%d", uint8(k))
	}
	return eventNames[k]
}

// MarshalText writes the form of String.
func (k EventKind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads the form of String.
func (k *EventKind) UnmarshalText(text []byte) error {
	i := slices.Index(eventNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a kind of event", text)
	}
	*k = EventKind(i)
	return nil
}

// Event is what Watch yields. Watching and Gap set only Kind.
type Event struct {
	Kind    EventKind
	Key     string
	Version Version
	// Size is the length of the value that was written.
	Size int64
	// Value is left out if Size is over MaxWatched.
	Value []byte
}
