package machine

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// write is one kind of command. It runs once the command's condition has held.
type write struct {
	// depth is how much of the old record it needs.
	depth store.Depth
	run   func(t *transaction, n name, op *wire.Op, old *record) (Outcome, error)
}

func writeOf(kind kv.Kind) (w write, known bool) {
	switch kind {
	case kv.Put:
		return write{store.Head, (*transaction).put}, true
	case kv.Remove:
		return write{store.Head, (*transaction).remove}, true
	case kv.Add:
		return write{store.Head, (*transaction).add}, true
	case kv.Touch:
		return write{store.Whole, (*transaction).touch}, true
	case wire.Expire:
		// Every command first removes a record whose time has come.
		return write{depth: store.Head}, true
	}
	return write{}, false
}

func (t *transaction) run(cmd *wire.Command) (Outcome, error) {
	op := &cmd.Op
	n := name{table: op.Table, position: cmd.Position, key: op.Key}
	w, known := writeOf(op.Kind)
	switch {
	case !known || op.Table >= wire.Tables || op.If > kv.IfVersion || Needs(op) > t.machine.config.Supports:
		return Outcome{}, fmt.Errorf("a command of kind %d: %w", op.Kind, ErrUnsupported)
	case Needs(op) > t.header.Level:
		return Outcome{Status: wire.TooNew}, nil
	case !t.machine.arc.Contains(n.position):
		return Outcome{Status: wire.Invalid}, nil
	}
	old, err := t.get(n, w.depth)
	switch {
	case err == nil:
	case t.heals(op, err):
		old = record{version: 1}
		t.miscounted = true
	case t.onlyCopy && errors.Is(err, store.ErrDamaged):
		return Outcome{Status: wire.Damaged}, nil
	default:
		return Outcome{}, err
	}
	if old.expired(t.now) {
		if err := t.erase(n, &old, wire.Expired); err != nil {
			return Outcome{}, err
		}
		old = record{}
	}
	if !holds(op, &old) {
		return Outcome{Status: wire.ConditionFailed, Version: old.version}, nil
	}
	if w.run == nil {
		return Outcome{}, nil
	}
	return w.run(t, n, op, &old)
}

// heals reports that a command may replace a record that is damaged. It must be sure to
// do as the replicas that can read theirs.
func (t *transaction) heals(op *wire.Op, cause error) bool {
	plain := op.If == kv.Always && !op.KeepTTL && (op.Kind == kv.Put || op.Kind == kv.Remove)
	switch {
	case !plain || !errors.Is(cause, store.ErrDamaged):
		return false
	case t.onlyCopy:
		return true
	case t.header.Dependents:
		return false // The old record may have expired, or may be a manifest.
	}
	// A remove takes a version only if the key exists, which a damaged table hides.
	return op.Kind == kv.Put || !errors.Is(cause, store.ErrDamagedTable)
}

func holds(op *wire.Op, old *record) bool {
	switch op.If {
	case kv.IfAbsent:
		return !old.exists()
	case kv.IfPresent:
		return old.exists()
	case kv.IfVersion:
		return old.exists() && old.version == op.Version
	}
	return true
}

func (t *transaction) put(n name, op *wire.Op, old *record) (Outcome, error) {
	next := record{value: op.Value, manifest: op.Manifest, expires: expiresAfter(t.now, op.TTL)}
	if op.KeepTTL {
		next.expires = old.expires
	}
	if op.Manifest {
		open, err := t.commitUpload(op.Value)
		if !open {
			return Outcome{Status: wire.UploadGone}, err
		}
	}
	if err := t.supersedeUpload(old); err != nil {
		return Outcome{}, err
	}
	return Outcome{Version: t.set(n, old, next)}, nil
}

func (t *transaction) remove(n name, _ *wire.Op, old *record) (Outcome, error) {
	var err error
	if old.exists() {
		err = t.erase(n, old, wire.Removed)
	}
	return Outcome{Existed: old.exists(), Version: t.header.Version}, err
}

func (t *transaction) erase(n name, old *record, why wire.Change) error {
	t.log(n, old, record{}, why)
	return t.supersedeUpload(old)
}

func (t *transaction) add(n name, op *wire.Op, old *record) (Outcome, error) {
	next := record{expires: expiresAfter(t.now, op.TTL)}
	sum := op.Delta
	if old.exists() {
		// Only the plain form counts, so that reading a number and writing it back changes nothing.
		text := string(old.value[:min(len(old.value), 32)])
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil || old.manifest || strconv.FormatInt(number, 10) != text {
			return Outcome{Status: wire.NotNumber}, nil
		}
		sum += number
		if (sum > number) != (op.Delta > 0) {
			return Outcome{Status: wire.Overflow}, nil
		}
		next.expires = old.expires
	}
	next.value = strconv.AppendInt(nil, sum, 10)
	return Outcome{Version: t.set(n, old, next), Number: sum}, nil
}

func (t *transaction) touch(n name, op *wire.Op, old *record) (Outcome, error) {
	switch {
	case !old.exists():
		return Outcome{Status: wire.NotFound}, nil
	case n.table == wire.Uploads && old.expires == 0:
		// A reader's renewal must not put an end to a value that is in use.
		return Outcome{Status: wire.ConditionFailed}, nil
	}
	next := record{value: old.value, manifest: old.manifest, expires: expiresAfter(t.now, op.TTL)}
	return Outcome{Version: t.set(n, old, next)}, nil
}
