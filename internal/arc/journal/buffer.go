package journal

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/store"
)

// buffer gathers records for the shared log. It copies no large entry, and notes
// where the log puts each, so that the state can point at the values in it.
type buffer struct {
	codec.Codec
	parts    []store.Part
	diverted int // bytes in parts
	// served says that the record being added is a leader's, which answers the reads.
	served bool
	// places holds the entries not yet applied, by their first byte. former holds
	// those from before a checkpoint, until that is written.
	places, former map[*byte]*store.Place
}

func (b *buffer) init() {
	b.Divert = b.divert
	b.places = map[*byte]*store.Place{}
}

func (b *buffer) divert(entry []byte) bool {
	if len(entry) <= store.SmallSize {
		return false
	}
	place := b.former[&entry[0]]
	if place == nil {
		place = new(store.Place)
	}
	b.places[&entry[0]] = place
	b.parts = append(b.parts, store.Part{Data: b.Buf}, store.Part{Data: entry, Place: place, Served: b.served})
	b.diverted = b.size() + len(entry)
	b.Buf = b.Buf[len(b.Buf):]
	return true
}

func (b *buffer) size() int { return b.diverted + len(b.Buf) }

// take returns all that has gathered.
func (b *buffer) take() []store.Part {
	parts := append(b.parts, store.Part{Data: b.Buf})
	b.parts, b.diverted, b.former = nil, 0, nil
	b.Buf = b.Buf[len(b.Buf):]
	if cap(b.Buf) < 4<<10 {
		b.Buf = make([]byte, 0, 16<<10)
	}
	return parts
}

// renew forgets the entries that are not written again before the next take.
func (b *buffer) renew() { b.former, b.places = b.places, map[*byte]*store.Place{} }

// keep exempts entries from that.
func (b *buffer) keep(entries []*pb.Entry) {
	for _, e := range entries {
		if data := e.GetData(); len(data) > 0 && b.former[&data[0]] != nil {
			b.places[&data[0]] = b.former[&data[0]]
		}
	}
}

// claim returns an entry that is about to be applied, if its place is known.
func (b *buffer) claim(entry []byte) store.Part {
	if len(entry) <= store.SmallSize {
		return store.Part{}
	}
	defer delete(b.places, &entry[0])
	return store.Part{Data: entry, Place: b.places[&entry[0]]}
}
