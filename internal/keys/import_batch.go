package keys

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// importBatch is the puts of neighbouring keys.
type importBatch []kv.Op

type sentBatch struct {
	puts importBatch
	call *call
}

func (im *importer) queueByArc(puts importBatch) {
	for len(puts) > 0 {
		arc, _ := im.txns.arcAt(wire.Position(wire.Users, puts[0].Key))
		n := slices.IndexFunc(puts, func(op kv.Op) bool { return !arc.Contains(wire.Position(wire.Users, op.Key)) })
		if n < 0 {
			n = len(puts)
		}
		im.ready, puts = append(im.ready, puts[:n]), puts[n:]
	}
}

func (im *importer) queueSingly(puts importBatch) {
	im.ready = slices.AppendSeq(im.ready, slices.Chunk(puts, 1))
}

// advance sends a batch if there is room, and otherwise waits for the oldest.
func (im *importer) advance() error {
	if len(im.ready) == 0 || !im.window.open(len(im.sent)) {
		return im.finishOldest()
	}
	puts := im.ready[0]
	im.ready[0], im.ready = nil, im.ready[1:]
	if im.oldRelease && len(puts) > 1 {
		im.queueSingly(puts)
		return nil
	}
	im.send(puts, im.opOf(puts))
	return nil
}

func (im *importer) send(puts importBatch, op wire.Op) {
	c := im.start(op)
	im.sent = append(im.sent, sentBatch{puts, c})
	im.window.sent(c)
}

func (im *importer) opOf(puts importBatch) wire.Op {
	if len(puts) == 1 {
		return wire.Op{Op: im.timed(puts[0])}
	}
	var checks []wire.Check
	if !im.Overwrite {
		checks = []wire.Check{{If: kv.IfAbsent}}
	}
	from, steps := wire.Position(wire.Users, puts[0].Key), make([]wire.TxnStep, len(puts))
	for i, op := range puts {
		steps[i] = wire.TxnStep{Key: op.Key, Checks: checks, Action: wire.Write, Value: op.Value, ExpireAt: op.ExpireAt}
	}
	return wire.Op{Op: kv.Op{Kind: wire.Commit}, From: from, Txn: &wire.Txn{ID: wire.TxnID{Position: from}, Steps: steps}}
}

// timed gives a put's time of expiry in a form that the ring takes.
func (im *importer) timed(op kv.Op) kv.Op {
	if im.oldRelease && op.ExpireAt != 0 {
		left := time.UnixMilli(op.ExpireAt).Sub(im.rt.Clock())
		op.TTL, op.ExpireAt = min(max(left, time.Millisecond), kv.MaxTTL), 0
	}
	return op
}

func (im *importer) finishOldest() error {
	oldest := im.sent[0]
	im.sent[0], im.sent = sentBatch{}, im.sent[1:]
	r, err := im.insist(oldest.call)
	im.window.ended(oldest.call)
	im.txns.note(r.Arc, 0)
	puts := oldest.puts
	switch {
	case r.Status == wire.TooNew && (len(puts) > 1 || oldest.call.op.ExpireAt != 0):
		im.oldRelease = true
		im.queueSingly(puts)
	case r.Status == wire.Straddles:
		// Halving ends even if the guess at the arcs were to stay wrong.
		im.queueByArc(puts[:len(puts)/2])
		im.queueByArc(puts[len(puts)/2:])
	case len(puts) > 1 && r.Status == wire.ConditionFailed:
		im.send(puts, fetchOf(oldest.call.op))
	case oldest.call.op.Kind == wire.Fetch && err == nil:
		return im.skipExisting(puts, r.Items)
	case len(puts) > 1 && r.Status != wire.OK && !passing(r.Status):
		im.queueSingly(puts)
	default:
		bytes := 0
		for i := range puts {
			bytes += len(puts[i].Value)
		}
		return im.count(int64(len(puts)), int64(bytes), err)
	}
	return nil
}

// fetchOf asks which keys of a batch exist.
func fetchOf(commit wire.Op) wire.Op {
	steps := make([]wire.TxnStep, len(commit.Txn.Steps))
	for i := range steps {
		steps[i].Key = commit.Txn.Steps[i].Key
	}
	return wire.Op{Op: kv.Op{Kind: wire.Fetch}, From: commit.From, Txn: &wire.Txn{Steps: steps}}
}

func (im *importer) skipExisting(puts importBatch, found []wire.Item) error {
	var absent importBatch
	for i, op := range puts {
		if i >= len(found) || found[i].Version == 0 {
			absent = append(absent, op)
		}
	}
	if len(absent) == len(puts) {
		im.queueSingly(puts) // Some key comes and goes, and could fail the batch for ever.
		return nil
	}
	im.queueByArc(absent)
	return im.count(int64(len(puts)-len(absent)), 0, kv.ErrCondition)
}
