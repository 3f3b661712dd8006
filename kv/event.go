package kv

import (
	"fmt"
	"slices"
)

// EventKind says what an Event reports.
type EventKind uint8

// The kinds of Event.
const (
	// Watching says that the watch is established: each write that starts after it is
	// reported. It comes first, or with WatchOptions.Initial after the keys.
	Watching EventKind = iota
	// Written reports a Put, an Add or a Touch.
	Written
	Removed
	Expired
	// Gap says that changes may have been missed: read the keys again.
	Gap
	// Present reports a key that exists, for WatchOptions.Initial.
	Present
	// Progress only brings a newer Token, for WatchOptions.Progress.
	Progress
)

var eventNames = []string{"watching", "put", "removed", "expired", "gap", "present", "progress"}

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

// Event is what Watch yields. Watching, Gap and Progress set only Kind and Token.
type Event struct {
	Kind    EventKind
	Key     string
	Version Version
	// Size is the length of the value that was written.
	Size int64
	// Value is left out if Size is over MaxWatched.
	Value []byte
	// Token marks the place just after this event, for WatchOptions.Since. It is opaque,
	// and has only letters, digits, '-' and '_'.
	Token string
}

// WatchOptions says what a watch reports. The zero value watches one key from now on.
type WatchOptions struct {
	// Prefix watches all keys that start with the key.
	Prefix bool
	// Since is the Token of an event of the same watch, from any peer of the ring. After
	// Watching come the changes that followed that event, each once, or else a Gap.
	Since string
	// Initial reports the keys that exist, unless Since makes that needless: Present in
	// the order of names, the changes made meanwhile, and then Watching. It does so again
	// after each Gap, so a copy that is emptied at a Gap is whole at the next Watching.
	Initial bool
	// Progress asks for a Progress event now and then while other keys change, so that
	// the Token of a quiet watch does not grow old.
	Progress bool
}
