package keys

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// An import has at most this many puts, and bytes, in flight.
	importPuts    = 512
	importBytes   = 8 << 20
	progressEvery = 100 * time.Millisecond
)

type importer struct {
	Task
	kv.ImportOptions
	totals   kv.Totals
	puts     pipeline
	bytes    int
	reported time.Duration
}

// Load stores the keys of an export file that has passed Verify.
func (t Task) Load(in io.Reader, o kv.ImportOptions) (kv.Totals, error) {
	im := &importer{Task: t, ImportOptions: o}
	err := readFile(in, im.store)
	for err == nil && len(im.puts) > 0 {
		err = im.finishPut()
	}
	if err != nil {
		err = fmt.Errorf("%w (the import stopped after %d keys, and is safe to run again)", err, im.totals.Keys)
	}
	return im.totals, err
}

func (im *importer) store(r record, value io.Reader) error {
	op := kv.Op{Kind: kv.Put, Key: r.key, If: kv.IfAbsent}
	if im.Overwrite {
		op.If = kv.Always
	}
	if r.expires != 0 {
		if op.TTL = min(time.UnixMilli(r.expires).Sub(im.rt.Clock()), kv.MaxTTL); op.TTL <= 0 {
			im.totals.Skipped++
			return nil
		}
	}
	if r.size > int64(im.inline) {
		_, err := im.writeChunked(op, value)
		return im.count(r.size, err)
	}
	op.Value = make([]byte, r.size)
	if _, err := io.ReadFull(value, op.Value); err != nil {
		return cut(err)
	}
	im.puts.push(im.start(wire.Op{Op: op}))
	im.bytes += len(op.Value)
	for len(im.puts) >= importPuts || im.bytes >= importBytes {
		if err := im.finishPut(); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) finishPut() error {
	c := im.puts.pop()
	im.bytes -= len(c.op.Value)
	_, err := im.insist(c)
	return im.count(int64(len(c.op.Value)), err)
}

func (im *importer) count(size int64, err error) error {
	switch {
	case errors.Is(err, kv.ErrCondition):
		im.totals.Skipped++
	case err != nil:
		return err
	default:
		im.totals.Keys++
		im.totals.Bytes += size
	}
	if im.Progress != nil && im.Now()-im.reported >= progressEvery {
		im.reported = im.Now()
		im.Progress(im.totals)
	}
	return nil
}
