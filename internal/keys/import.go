package keys

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const progressEvery = 100 * time.Millisecond

// importer stores the keys of one arc in batches, each as a transaction. Where that cannot
// be, as when one of them exists, it puts them one by one.
type importer struct {
	Task
	kv.ImportOptions
	totals   kv.Totals
	reported time.Duration
	// ready holds the batches that wait for room in the window, and sent those under way.
	ready  []importBatch
	sent   []sentBatch
	window importWindow
	// oldRelease says that some arc takes no transactions, and no exact times of expiry.
	oldRelease bool
}

// importBatch is the puts of neighbouring keys.
type importBatch []kv.Op

type sentBatch struct {
	puts importBatch
	call *call
}

// Load stores the keys of an export file that has passed Verify.
func (t Task) Load(file io.ReaderAt, o kv.ImportOptions) (kv.Totals, error) {
	im := &importer{Task: t, ImportOptions: o}
	err := im.load(file)
	if err != nil {
		err = fmt.Errorf("%w (the import stopped after %d keys, and is safe to run again)", err, im.totals.Keys)
	}
	return im.totals, err
}

// load takes a batch from each section in turn. A file is in the order of positions, so
// reading it from the start would keep only one arc at work.
func (im *importer) load(file io.ReaderAt) error {
	sections, err := sectionsOf(file)
	for err == nil && len(sections) > 0 {
		s := sections[0]
		err = im.readBatch(s)
		sections = sections[1:]
		if !s.ended {
			sections = append(sections, s)
		}
		for err == nil && len(im.ready) > 0 {
			err = im.advance()
		}
	}
	for err == nil && len(im.ready)+len(im.sent) > 0 {
		err = im.advance()
	}
	return err
}

func (im *importer) readBatch(s *section) error {
	var puts importBatch
	now := im.rt.Clock().UnixMilli()
	for size := 0; size < importBatchBytes; {
		r, value, err := s.next()
		if err != nil {
			return err
		}
		if s.ended {
			break
		}
		op := kv.Op{Kind: kv.Put, Key: r.key, If: kv.IfAbsent, ExpireAt: min(r.expires, kv.MaxExpireAt)}
		if im.Overwrite {
			op.If = kv.Always
		}
		switch {
		case r.expires != 0 && r.expires <= now:
			im.totals.Skipped++
		case r.size > int64(im.inline):
			err = im.storeChunked(op, s.last())
			size = importBatchBytes // The time is stale by now.
		default:
			op.Value = make([]byte, r.size)
			_, err = io.ReadFull(value, op.Value)
			puts = append(puts, op)
			size += importCost(&op)
		}
		if err != nil {
			return err
		}
	}
	im.queueByArc(puts)
	return nil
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
	c := im.start(im.opOf(puts))
	im.sent = append(im.sent, sentBatch{puts, c})
	im.window.sent(c)
	return nil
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

func (im *importer) storeChunked(op kv.Op, value *io.SectionReader) error {
	_, err := im.writeChunked(im.timed(op), io.NewSectionReader(value, 0, value.Size()))
	if f, ok := errors.AsType[*failure](err); ok && f.status == wire.TooNew && !im.oldRelease {
		im.oldRelease = true
		return im.storeChunked(op, value)
	}
	return im.count(1, value.Size(), err)
}

func (im *importer) count(keys, bytes int64, err error) error {
	switch {
	case errors.Is(err, kv.ErrCondition):
		im.totals.Skipped += keys
	case err != nil:
		return err
	default:
		im.totals.Keys += keys
		im.totals.Bytes += bytes
	}
	if im.Progress != nil && im.Now()-im.reported >= progressEvery {
		im.reported = im.Now()
		im.Progress(im.totals)
	}
	return nil
}
