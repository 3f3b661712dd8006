// Package feed is a subscriber's end of a channel: it drops repeats, bounds what
// waits for a slow reader, and resumes a subscription that broke.
package feed

import "github.com/kringle/kringle/pubsub"

// seenSources is how many other sources must publish before one can be forgotten.
const seenSources = 1 << 14

// Seen remembers the latest message of each source. Its zero value is empty.
type Seen struct{ recent, older map[uint64]uint64 }

// Add reports whether a message is later than all that its source has sent so far.
func (s *Seen) Add(id pubsub.ID) bool {
	if id.Number <= max(s.recent[id.Source], s.older[id.Source]) {
		return false
	}
	if s.recent == nil || len(s.recent) >= seenSources {
		s.older = s.recent
		s.recent = map[uint64]uint64{}
	}
	s.recent[id.Source] = id.Number
	return true
}
