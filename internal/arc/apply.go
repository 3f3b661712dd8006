package arc

import (
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

type proposalKind uint8

const (
	writeRecords proposalKind = iota
	changeMembers
	splitArc
	scrubArc
	// nothing is the entry with which a leader opens its term.
	nothing
)

// proposal is what a log entry asks for.
type proposal struct {
	kind proposalKind

	commands       []command
	earlier, later millis

	// epoch is that of the descriptor which a change or a split builds on.
	epoch   uint64
	members wire.Members
}

// command is one write.
type command struct {
	wire.Stamp // zero for a leader's own
	pos        uint64
	op         wire.Op
}

func (m *command) Code(c *codec.Codec) {
	m.Stamp.Code(c)
	c.Fixed(&m.pos)
	m.op.Code(c)
}

func (p *proposal) Code(c *codec.Codec) {
	codec.Uint(c, &p.kind)
	if p.kind == writeRecords {
		codec.Int(c, &p.earlier)
		codec.Int(c, &p.later)
		codec.List(c, &p.commands, maxEntryBytes)
	} else {
		codec.Uint(c, &p.epoch)
		p.members.Code(c)
	}
}

// parseEntry reads an entry. Every replica takes a malformed one for nothing.
func parseEntry(e *pb.Entry) (p proposal) {
	data := e.GetData()
	isChange := e.GetType() == pb.EntryConfChangeV2
	if isChange {
		var cc pb.ConfChangeV2
		if proto.Unmarshal(data, &cc) != nil {
			return proposal{kind: nothing}
		}
		data = cc.GetContext()
	}
	if codec.Decode(data, &p) != nil || isChange != (p.kind == changeMembers) {
		return proposal{kind: nothing}
	}
	return p
}

// apply makes committed entries take effect, until one of them ends the replica.
func (r *replica) apply(entries []*pb.Entry) {
	defer func() { r.applying = store.Part{} }()
	for _, e := range entries {
		p := parseEntry(e)
		r.applying = r.h.journal.buf.claim(e.GetData())
		if r.applyEntry(wire.Point{Index: e.GetIndex(), Term: e.GetTerm()}, &p) != nil || r.closed {
			return
		}
	}
	if r.lead != nil {
		r.lead.wakePolls()
	}
}

func (r *replica) applyEntry(at wire.Point, p *proposal) error {
	r.changed()
	l := r.lead
	own := l != nil && at.Term == l.term
	if own && !l.current {
		l.current, l.review = true, true
	}
	if p.kind == writeRecords {
		return r.applyWrites(at, p, own)
	}
	r.applied = at
	r.retries.age(at.Index)
	switch {
	case p.kind == scrubArc:
		r.beginScrub()
	case p.epoch != r.desc.Epoch.Index:
		// The arc has changed since this was proposed.
	case p.kind == changeMembers:
		r.applyMembers(p.members)
	case p.kind == splitArc:
		r.applySplit()
	}
	if own && p.kind != scrubArc {
		l.changing, l.splitting, l.review = false, false, true
	}
	r.h.commitIfRipe()
	return nil
}

func (r *replica) applyWrites(at wire.Point, p *proposal, own bool) error {
	var answers []wire.Answer
	if own {
		answers = make([]wire.Answer, len(p.commands))
	}
	for i := range p.commands {
		cmd := &p.commands[i]
		verdict, result, repeat := wire.Decided, wire.Result{}, false
		if cmd.Session != 0 {
			verdict, result, repeat = r.retries.recall(cmd.Stamp)
		}
		if !repeat {
			var err error
			if result, err = r.write(cmd, p.earlier, p.later); err != nil {
				// The others could apply this entry, so going on would fork the arc.
				r.retire(err)
				return err
			}
			if cmd.Session != 0 {
				r.retries.remember(cmd.Stamp, at.Index, &result, r.h.config.Limits.Retries)
			}
		}
		if own {
			answers[i] = wire.Answer{Verdict: verdict, Result: result, Arc: r.arc(), Index: at.Index}
		}
	}
	r.applied = at
	r.retries.age(at.Index)
	r.h.commitIfRipe()
	if !own {
		return nil
	}
	l := r.lead
	batch := l.proposed[0]
	l.proposed[0] = nil
	l.proposed = l.proposed[1:]
	for i, q := range batch {
		switch {
		case q.then == nil:
			r.h.answer(q, &answers[i])
		case r.lead == l:
			q.then()
		default:
			r.redirect(q, wire.Elsewhere)
		}
	}
	return nil
}
