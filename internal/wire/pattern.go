package wire

import (
	"slices"
	"strings"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

const (
	// A set of patterns takes exactPatterns as they are, and then ever wider ones.
	exactPatterns = 64
	// MaxPatterns bounds a set that grows by StandIn.
	MaxPatterns = 2 * exactPatterns
	// maxPatternKey is the length at which a key gives way to its prefix.
	maxPatternKey = 128
)

// Pattern is one key, or all keys that start with it.
type Pattern struct {
	Key    string
	Prefix bool
}

// Fields implements field.Lister.
func (p *Pattern) Fields(c *codec.Codec) {
	field.String(c, 1, &p.Key)
	field.Bool(c, 2, &p.Prefix)
	c.Require(len(p.Key) <= maxPatternKey)
}

// Matches reports whether a key is among p's.
func (p Pattern) Matches(key string) bool {
	return key == p.Key || p.Prefix && strings.HasPrefix(key, p.Key)
}

// Covers reports whether all of q's keys are among p's.
func (p Pattern) Covers(q Pattern) bool { return p.Matches(q.Key) && (p.Prefix || !q.Prefix) }

// Short returns p, or a pattern that covers it and is short enough to send.
func (p Pattern) Short() Pattern {
	if len(p.Key) > maxPatternKey {
		return Pattern{p.Key[:maxPatternKey], true}
	}
	return p
}

// Patterns is a set of patterns.
type Patterns []Pattern

// Match reports whether any of them matches a key.
func (set Patterns) Match(key string) bool {
	return slices.ContainsFunc(set, func(p Pattern) bool { return p.Matches(key) })
}

// Narrowest returns the index of the narrowest pattern that covers p, or -1.
func (set Patterns) Narrowest(p Pattern) int {
	best := -1
	for i, q := range set {
		if q.Covers(p) && (best < 0 || set[best].Covers(q)) {
			best = i
		}
	}
	return best
}

// StandIn returns the pattern that the set should have in order to cover p. That is p
// while there is room. So any number of watches make a small set, at the price of
// matching some keys that nobody watches.
func (set Patterns) StandIn(p Pattern) Pattern {
	p = p.Short()
	if len(set) < exactPatterns {
		return p
	}
	if i := set.Narrowest(p); i >= 0 {
		return set[i]
	}
	if len(set) >= MaxPatterns-1 {
		return Pattern{Prefix: true}
	}
	// The fuller the set, the more of its patterns the new one must cover.
	shared := make([]int, len(set))
	for i, q := range set {
		for shared[i] < min(len(p.Key), len(q.Key)) && p.Key[shared[i]] == q.Key[shared[i]] {
			shared[i]++
		}
	}
	slices.Sort(shared)
	length := max(1, shared[exactPatterns-1])
	return Pattern{p.Key[:min(length, len(p.Key))], true}
}

// Field codes the set as one repeated field.
func (set *Patterns) Field(c *codec.Codec, n field.Number, limit int) {
	field.Repeated(c, n, (*[]Pattern)(set), limit)
}
