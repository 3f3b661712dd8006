// Package pubsub holds the words of multicast, which all interfaces share.
//
// A message reaches those who are subscribed to its channel at the time, and is not
// stored. Each gets it at most once, in order for each publisher, and is told when
// it may have missed something.
package pubsub

import (
	"context"
	"fmt"
	"iter"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
)

const (
	// MaxMessage is the size of the largest message.
	MaxMessage = 1 << 20
	// MaxChannel is the length of the longest name of a channel.
	MaxChannel = kv.MaxKey
)

// Bus is a ring's channels, as an embedded peer and a client both offer them. Its
// errors wrap those of package kv.
type Bus interface {
	// Publish returns once the channel's root has taken the message, whether or not
	// anyone is subscribed. After kv.ErrUnknown it may yet be delivered.
	Publish(ctx context.Context, channel string, data []byte) error
	// Subscribe yields Subscribed, and then messages and gaps. It outlasts outages,
	// and ends only with an error, such as that of ctx.
	Subscribe(ctx context.Context, channel string) iter.Seq2[Event, error]
}

// Publication is a message and its channel.
type Publication struct {
	Channel string
	Data    []byte
}

// Kind says what an Event reports.
type Kind string

// The kinds of Event.
const (
	// Subscribed comes first. Each message that is published from now on is
	// delivered, or else a Gap is.
	Subscribed Kind = "subscribed"
	// Message carries what was published.
	Message Kind = "message"
	// Gap says that messages may have been missed.
	Gap Kind = "gap"
)

// Event is what a subscriber gets. All but Kind belong to a Message.
type Event struct {
	Kind Kind
	// Publisher is the peer at which the message was published.
	Publisher guid.ID
	ID        ID
	// Channel is set only for those who have subscribed to a prefix.
	Channel string
	Data    []byte
}

// ID tells a message from all others.
type ID struct {
	// Source is drawn at each start of the member that brings the message into the ring.
	Source uint64
	// Number grows with each message of that source, on any channel.
	Number uint64
}

// Check refuses a channel's name or a message's size that is out of bounds.
func Check(channel string, size int64) error {
	if channel == "" || len(channel) > MaxChannel {
		return fmt.Errorf("%w: a channel's name has 1 to %d bytes, not %d", kv.ErrInvalid, MaxChannel, len(channel))
	}
	if size > MaxMessage {
		return fmt.Errorf("%w: a message has at most 1 MiB; put the data under a key, and publish the key", kv.ErrTooLarge)
	}
	return nil
}
