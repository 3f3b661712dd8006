package journal

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// Name tells one replica's records in the shared log from all others.
type Name struct {
	Arc        wire.Arc
	Generation uint32
	ID         uint64
}

// Code implements codec.Coder.
func (n *Name) Code(c *codec.Codec) {
	n.Arc.Code(c)
	codec.Uint(c, &n.Generation)
	codec.Uint(c, &n.ID)
}

// record is one change to one replica's Raft log. It has no tags, because it never
// leaves its peer, whose folder has a format number.
type record struct {
	name Name
	HardState
	// base, if set, empties the log unless it has that entry.
	base *wire.Point
	// prev is the index before the first of entries.
	prev    uint64
	entries []*pb.Entry
}

func (r *record) Code(c *codec.Codec) {
	r.name.Code(c)
	r.codeBody(c)
}

func (r *record) codeBody(c *codec.Codec) {
	codec.Uint(c, &r.Term)
	codec.Uint(c, &r.Vote)
	codec.Uint(c, &r.Commit)
	codec.Uint(c, &r.prev)
	codec.Optional(c, &r.base)
	wire.CodeEntries(c, r.prev, &r.entries)
}

// codeMark writes a mark under the zero Name, which no replica has.
func codeMark(c *codec.Codec, mark *wire.Mark) {
	new(Name).Code(c)
	mark.Code(c)
}

// past is what a run of records builds. It can only be read.
type past struct {
	logs map[Name]*Log
	runs runs
}

func replay(payloads [][]byte) (*past, error) {
	p := &past{logs: map[Name]*Log{}}
	for _, payload := range payloads {
		if err := codec.Decode(payload, p); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *past) Code(c *codec.Codec) {
	for len(c.Buf) > 0 {
		var rec record
		rec.name.Code(c)
		if rec.name == (Name{}) {
			var mark wire.Mark
			mark.Code(c)
			p.runs.note(mark)
			continue
		}
		rec.codeBody(c)
		if p.logs[rec.name] == nil {
			p.logs[rec.name] = &Log{name: rec.name}
		}
		p.logs[rec.name].replay(&rec)
	}
}

func (l *Log) replay(rec *record) {
	l.HardState = rec.HardState
	// A checkpoint may have cut the log on disk shorter than the one in memory. Only a
	// record with all the entries after its base may lengthen it again.
	switch {
	case rec.base == nil:
	case rec.base.Index == rec.prev && (rec.prev > 0 || len(rec.entries) > 0):
		l.rebase(*rec.base)
		l.gap = false
	case rec.base.Index >= l.base.Index:
		l.rebase(*rec.base)
	}
	l.gap = l.gap || len(rec.entries) > 0 && rec.prev > l.lastIndex()
	l.append(rec.prev, rec.entries)
}
