package keys

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"math"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Export implements kv.Store's Export. After an error the file has no end
// marker, so no import takes it.
func (t Task) Export(out io.Writer) (kv.Totals, error) {
	w := newFileWriter(out)
	// A page is asked for while the one before is written, which may take long.
	// Counting its TTLs from then never lets a key outlive its time.
	asked := t.rt.Clock()
	for page, err := range t.pages(wire.Op{Op: kv.Op{Kind: wire.Scan}, Values: true}, math.MaxUint64) {
		if err != nil {
			return w.totals, err
		}
		arrived := t.rt.Clock()
		for i := range page {
			if item := &page[i]; item.Manifest {
				err = t.exportChunked(w, item.Key)
			} else {
				err = w.addInline(item, asked)
			}
			if err != nil {
				return w.totals, err
			}
		}
		asked = arrived
	}
	return w.totals, w.finish()
}

func (w *fileWriter) addInline(item *wire.Item, now time.Time) error {
	return w.add(record{item.Key, int64(len(item.Value)), expiry(now, item.TTL)}, bytes.NewReader(item.Value))
}

// exportChunked reads the key afresh, as the chunks that its page named may have
// gone while earlier values were written.
func (t Task) exportChunked(w *fileWriter, key string) error {
	v, err := t.Open(kv.Op{Key: key})
	if errors.Is(err, kv.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	defer v.Close()
	return w.add(record{key, v.Size, expiry(t.rt.Clock(), v.TTL)}, v)
}

// SetAside writes the records of a superseded replica as an export file. It
// skips the big values whose chunks the ring no longer has.
func (t Task) SetAside(out io.Writer, records iter.Seq2[wire.Item, error]) (kv.Totals, error) {
	w, now := newFileWriter(out), t.rt.Clock()
	for item, err := range records {
		if err == nil && item.Manifest {
			err = t.setAsideChunked(w, &item, now)
		} else if err == nil {
			err = w.addInline(&item, now)
		}
		if err != nil {
			return w.totals, err
		}
	}
	return w.totals, w.finish()
}

func (t Task) setAsideChunked(w *fileWriter, item *wire.Item, now time.Time) error {
	v, err := t.valueOf(wire.Result{Manifest: true, Result: kv.Result{Value: item.Value}})
	if err != nil {
		return err
	}
	defer v.Close()
	// A record cannot be taken back once begun, so try the value first.
	if _, err := io.Copy(io.Discard, v); errors.Is(err, errChunkLost) {
		w.totals.Skipped++
		return nil
	} else if err != nil {
		return err
	}
	if _, err := v.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return w.add(record{item.Key, v.Size, expiry(now, item.TTL)}, v)
}
