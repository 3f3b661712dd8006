package keys

import (
	"bytes"
	"cmp"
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

// Export implements kv.Store's Export.
func (t Task) Export(out io.Writer) (kv.Totals, error) { return t.ExportWith(out, kv.ExportOptions{}) }

// ExportWith writes an export file. After an error that has no end marker, so no import
// takes it.
func (t Task) ExportWith(out io.Writer, o kv.ExportOptions) (kv.Totals, error) {
	e := &exporter{fileWriter: newFileWriter(out), replaced: map[string]bool{}}
	var err error
	if o.KeyByKey {
		err = e.addKeys(t)
	} else {
		err = t.atOneMoment(e.addMoment)
	}
	if err != nil {
		return e.totals, err
	}
	if len(e.damaged) > 0 && !o.SkipDamaged {
		return e.totals, damageError(e.damaged, e.totals.Skipped)
	}
	return e.totals, e.finish()
}

func damageError(quoted []string, count int64) error {
	names := strings.Join(quoted, ", ")
	if more := count - int64(len(quoted)); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Errorf("%w: these keys have lost part of their values: %s; `peer export --skip-damaged` lists them all and saves the other keys",
		kv.ErrUnavailable, names)
}

type exporter struct {
	*fileWriter
	// replaced holds the keys whose records a committed transaction has outdated.
	replaced map[string]bool
	// damaged holds the first few such keys, quoted.
	damaged []string
}

func (e *exporter) addMoment(t Task) error {
	err := t.committedIntents(func(item *wire.Item) error {
		e.replaced[item.Key] = true
		if item.Change != wire.Written {
			return nil
		}
		return e.addItem(t, item, t.rt.Clock())
	})
	if err != nil {
		return err
	}
	return e.addKeys(t)
}

func (e *exporter) addKeys(t Task) error {
	// A page is asked for while the one before is written, which may take long.
	// Counting its TTLs from then never lets a key outlive its time.
	asked := t.rt.Clock()
	for page, err := range t.pages(wire.Op{Op: kv.Op{Kind: wire.Scan}, Values: true}, math.MaxUint64) {
		if err != nil {
			return err
		}
		arrived := t.rt.Clock()
		for i := range page {
			if e.replaced[page[i].Key] {
				continue
			}
			if err := e.addItem(t, &page[i], asked); err != nil {
				return err
			}
		}
		asked = arrived
	}
	return nil
}

func (e *exporter) addItem(t Task, item *wire.Item, now time.Time) (err error) {
	switch {
	case item.Leased:
		// It belongs to a running program, and would never end once imported.
	case item.Manifest:
		err = e.addChunked(t, item, now)
	default:
		err = e.addInline(item, now)
	}
	if err != nil {
		return fmt.Errorf("%w (at the key %s)", err, quote(item.Key))
	}
	return nil
}

// expiryOf takes the TTL from a release that gives no exact time.
func expiryOf(item *wire.Item, now time.Time) int64 {
	return cmp.Or(item.ExpireAt, expiry(now, item.TTL))
}

func (w *fileWriter) addInline(item *wire.Item, now time.Time) error {
	return w.add(record{item.Key, int64(len(item.Value)), expiryOf(item, now)}, bytes.NewReader(item.Value))
}

func (e *exporter) addChunked(t Task, item *wire.Item, now time.Time) error {
	// A record cannot be taken back once begun, so the chunks are counted first.
	damaged, err := t.isDamaged(item)
	if err != nil {
		return err
	}
	if damaged {
		e.totals.Skipped++
		if len(e.damaged) < maxNamed {
			e.damaged = append(e.damaged, quote(item.Key))
		}
		return nil
	}
	// Key by key, the value may have changed while earlier ones were written.
	r, err := t.repeat(wire.Op{Op: kv.Op{Key: item.Key}})
	if errors.Is(err, kv.ErrNotFound) || r.Leased {
		return nil
	}
	if err != nil {
		return err
	}
	v, err := t.valueOf(r)
	if err != nil {
		return err
	}
	defer v.Close()
	expires := expiryOf(item, now)
	if !r.Manifest || !bytes.Equal(r.Value, item.Value) {
		expires = cmp.Or(r.ExpireAt, expiry(t.rt.Clock(), r.TTL))
	}
	return e.add(record{item.Key, v.Size, expires}, v)
}
