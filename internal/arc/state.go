package arc

import (
	"encoding/binary"
	"time"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/store"
)

// saveAfter is how long applied state may stay out of the disk. The log has it.
const saveAfter = time.Second

// This package's keys in the state, by their first byte. Package machine has 'd', 'e' and 'n'.
const (
	backupTag  = 'b' // arc, space -> backup
	headerTag  = 'h' // arc -> savedHeader
	lifeKey    = "l" // -> savedLife
	markerTag  = 'm' // arc, generation -> marker
	retriesTag = 'r' // arc -> the machine's retries
	trashTag   = 't' // arc, space -> trash
	witnessTag = 'w' // peer -> witness.Memory
)

func arcKey(tag byte, a wire.Arc, more ...uint32) string {
	key := binary.BigEndian.AppendUint64([]byte{tag}, a.Prefix)
	key = append(key, a.Bits)
	for _, n := range more {
		key = binary.BigEndian.AppendUint32(key, n)
	}
	return string(key)
}

// header is what a replica knows of itself.
type header struct {
	desc    *wire.Descriptor
	applied wire.Point // index 0 while the replica is blank
	id      uint64
	// life is that of the disk when the replica was made.
	life uint64
	// retired replicas keep their data, for stale reads and recovery, but never take part
	// in Raft again.
	retired bool
}

// savedHeader reaches the disk in the same commits as the replica's records.
type savedHeader struct {
	header
	machine machine.Header
}

func (s *savedHeader) Code(c *codec.Codec) { field.Code(c, s) }

func (s *savedHeader) Fields(c *codec.Codec) {
	field.Optional(c, 1, &s.desc)
	s.applied.Field(c, 2)
	field.Uint(c, 3, &s.id)
	field.Fixed(c, 4, &s.life)
	field.Bool(c, 5, &s.retired)
	field.Group(c, 6, &s.machine)
	c.Require(s.desc != nil)
}

// state is all that the peer has applied. Changes show at once, and reach the disk
// together, in commits.
type state struct {
	*store.State
	h *Host
	// unsaved holds the replicas whose header the next commit must write.
	unsaved   []*replica
	timer     proc.Timer
	lastSpace machine.Space
}

func (s *state) newSpace() machine.Space {
	s.lastSpace++
	return s.lastSpace
}

func (s *state) save(key string, v codec.Coder) {
	s.Put(key, codec.Append(nil, v))
	s.commitSoon()
}

func (s *state) remove(key string) {
	s.Delete(key)
	s.commitSoon()
}

// saveHeader makes the next commit write a replica's header as it is then.
func (s *state) saveHeader(r *replica) {
	if r.unsaved {
		return
	}
	r.unsaved = true
	s.unsaved = append(s.unsaved, r)
	s.Reserve(store.SmallSize)
	s.commitSoon()
}

func (s *state) commitSoon() {
	if s.timer == nil {
		s.timer = s.h.env.After(saveAfter, func() { s.commit(nil) })
	}
}

// commitIfRipe may be called only between two log entries, where every header agrees
// with its records.
func (s *state) commitIfRipe() {
	if s.Ripe() {
		s.commit(nil)
	}
}

// commitAfterEvent commits once the present event has been handled, so that changes
// which belong together, as the halves of a split do, share the commit.
func (s *state) commitAfterEvent(done func()) {
	s.h.env.After(0, func() { s.commit(done) })
}

// commit writes all changes so far, and calls done, if any, once they are safe.
func (s *state) commit(done func()) {
	for _, r := range s.unsaved {
		r.unsaved = false
		if !r.closed {
			s.save(arcKey(headerTag, r.arc()), &savedHeader{r.header, r.machine.Header()})
			s.save(arcKey(retriesTag, r.arc()), r.machine.Retries())
		}
	}
	s.unsaved = nil
	for _, m := range s.h.witness.Changes() {
		peer := m.Peer.Bytes()
		key := string(witnessTag) + string(peer[:])
		if m.Seen.Life == 0 {
			s.remove(key)
		} else {
			s.save(key, m)
		}
	}
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	s.Commit(func() {
		if done != nil {
			done()
		}
		s.h.journal.Release()
	})
}
