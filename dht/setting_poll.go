package dht

import (
	"bytes"
	"context"
	"crypto/sha256"
	"math/rand/v2"
	"slices"

	"github.com/kringle/kringle/guid"
)

// settingReaders bounds the members that read a setting from its arc in each interval. The
// others compare theirs with some member's, so that the arc's load does not grow with the ring.
const settingReaders = 1000

func (s *setting) digestTopic() string { return s.key() + "/digest" }

// digest answers the members that compare.
func (s *setting) digest(ctx context.Context, _ []byte) []byte {
	if s.turn.Acquire(ctx, 1) != nil {
		return nil
	}
	defer s.turn.Release(1)
	sum := sha256.Sum256(s.value)
	return sum[:]
}

// poll makes up for a change that this member has missed.
func (s *setting) poll(ctx context.Context) error {
	others, err := look(ctx, s.n, func() []guid.ID {
		o := s.n.core.Overlay
		table := o.Table()
		if len(table) == 0 || rand.Float64()*o.Size() < settingReaders {
			return nil
		}
		// The first row lies all round the ring, so a prefix that was missed does not confirm itself.
		return slices.Concat(table[0]...)
	})
	if err != nil {
		return err
	}
	return s.refreshUnlessShared(ctx, others)
}

// refreshUnlessShared reads the arc, unless one of the others, by chance, has this member's value.
func (s *setting) refreshUnlessShared(ctx context.Context, others []guid.ID) error {
	if len(others) > 0 {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		theirs, _ := s.n.AskPeer(ctx, others[rand.IntN(len(others))], s.digestTopic(), nil)
		if len(theirs) > 0 && bytes.Equal(theirs, s.digest(ctx, nil)) {
			return nil
		}
	}
	return s.Refresh(ctx)
}
