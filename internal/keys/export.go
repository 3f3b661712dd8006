package keys

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// maxNamed bounds the damaged keys that an error names.
const maxNamed = 5

// Export implements kv.Store's Export. After an error the file has no end
// marker, so no import takes it.
func (t Task) Export(out io.Writer) (kv.Totals, error) {
	w := newFileWriter(out)
	damaged, err := t.exportKeys(w)
	if err != nil {
		return w.totals, err
	}
	if len(damaged) > 0 {
		return w.totals, damageError(damaged, w.totals.Skipped)
	}
	return w.totals, w.finish()
}

// ExportIntact is Export, but leaves out the keys that Damaged yields, and
// counts them as skipped.
func (t Task) ExportIntact(out io.Writer) (kv.Totals, error) {
	w := newFileWriter(out)
	if _, err := t.exportKeys(w); err != nil {
		return w.totals, err
	}
	return w.totals, w.finish()
}

func damageError(quoted []string, count int64) error {
	names := strings.Join(quoted, ", ")
	if more := count - int64(len(quoted)); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Errorf("%w: these keys have lost part of their values: %s; `peer export --skip-damaged` lists them all and saves the other keys",
		kv.ErrUnavailable, names)
}

// exportKeys returns the first few damaged keys, quoted.
func (t Task) exportKeys(w *fileWriter) (damaged []string, err error) {
	// A page is asked for while the one before is written, which may take long.
	// Counting its TTLs from then never lets a key outlive its time.
	asked := t.rt.Clock()
	for page, err := range t.pages(wire.Op{Op: kv.Op{Kind: wire.Scan}, Values: true}, math.MaxUint64) {
		if err != nil {
			return nil, err
		}
		arrived := t.rt.Clock()
		for i := range page {
			item, skipped := &page[i], false
			if item.Manifest {
				skipped, err = t.exportChunked(w, item)
			} else {
				err = w.addInline(item, asked)
			}
			if err != nil {
				return nil, fmt.Errorf("%w (at the key %s)", err, quote(item.Key))
			}
			if skipped && len(damaged) < maxNamed {
				damaged = append(damaged, quote(item.Key))
			}
		}
		asked = arrived
	}
	return damaged, nil
}

func (w *fileWriter) addInline(item *wire.Item, now time.Time) error {
	return w.add(record{item.Key, int64(len(item.Value)), expiry(now, item.TTL)}, bytes.NewReader(item.Value))
}

func (t Task) exportChunked(w *fileWriter, item *wire.Item) (skipped bool, err error) {
	// A record cannot be taken back once begun, so the chunks are counted first.
	damaged, err := t.isDamaged(item)
	if err != nil {
		return false, err
	}
	if damaged {
		w.totals.Skipped++
		return true, nil
	}
	// The key is read afresh, as it may have changed while earlier values were written.
	v, err := t.Open(kv.Op{Key: item.Key})
	if errors.Is(err, kv.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer v.Close()
	return false, w.add(record{item.Key, v.Size, expiry(t.rt.Clock(), v.TTL)}, v)
}
