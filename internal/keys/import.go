package keys

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const progressEvery = 100 * time.Millisecond

// importer stores the keys of one arc in batches, each as a transaction. Where that cannot
// be, as on an older release, it puts them one by one.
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
	var values []byte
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
			if puts == nil {
				// Its neighbours are likely to be of about its size.
				puts = make(importBatch, 0, 1+importBatchBytes/(importCost(&op)+int(r.size))*9/8)
			}
			if len(values) < int(r.size) {
				values = make([]byte, max(r.size, importBatchBytes/4))
			}
			op.Value, values = values[:r.size:r.size], values[r.size:]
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
