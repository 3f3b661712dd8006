package machine

import (
	"cmp"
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
	run   func(u *update, n name, op *wire.Op, old *record) (Outcome, error)
}

func writeOf(kind kv.Kind) (w write, known bool) {
	switch kind {
	case kv.Put:
		return write{store.Head, (*update).put}, true
	case kv.Remove:
		return write{store.Head, (*update).remove}, true
	case kv.Add:
		return write{store.Head, (*update).add}, true
	case kv.Touch:
		return write{store.Whole, (*update).touch}, true
	case wire.Expire:
		// Every command first removes a record whose time has come.
		return write{depth: store.Head}, true
	}
	return leaseWriteOf(kind)
}

func (u *update) run(cmd *wire.Command) (Outcome, error) {
	op := &cmd.Op
	w, plain := writeOf(op.Kind)
	step := stepOf(op)
	switch {
	case !plain && step == nil || op.Table >= wire.Tables || op.If > kv.IfVersion || Needs(op) > u.machine.config.Supports:
		return Outcome{}, fmt.Errorf("a command of kind %d: %w", op.Kind, ErrUnsupported)
	case Needs(op) > u.header.Level:
		return Outcome{Status: wire.TooNew}, nil
	case !u.machine.arc.Contains(cmd.Position):
		return Outcome{Status: wire.Invalid}, nil
	case !plain:
		return step(u, op)
	}
	n := name{table: op.Table, position: cmd.Position, key: op.Key}
	holder, err := u.intent(n, store.Head)
	if err != nil || holder.exists() {
		return Outcome{Status: wire.Blocked}, err
	}
	old, err := u.get(n, w.depth)
	switch {
	case err == nil:
	case u.heals(op, err):
		old = record{version: 1}
		u.miscounted = true
	default:
		return u.failAlone(err)
	}
	if err := u.expire(n, &old); err != nil {
		return Outcome{}, err
	}
	condition := wire.Check{If: op.If, Version: op.Version}
	if !condition.Holds(old.version, old.value, old.manifest) {
		return Outcome{Status: wire.ConditionFailed, Version: old.version}, nil
	}
	if w.run == nil {
		return Outcome{}, nil
	}
	return w.run(u, n, op, &old)
}

// failAlone ends a command that could not read a record, and has changed nothing yet.
func (u *update) failAlone(cause error) (Outcome, error) {
	if u.onlyCopy && errors.Is(cause, store.ErrDamaged) {
		return Outcome{Status: wire.Damaged}, nil
	}
	return Outcome{}, cause
}

// heals reports that a command may replace a record that is damaged. It must be sure to
// do as the replicas that can read theirs.
func (u *update) heals(op *wire.Op, cause error) bool {
	plain := op.If == kv.Always && !op.KeepTTL && (op.Kind == kv.Put || op.Kind == kv.Remove)
	switch {
	case !plain || !errors.Is(cause, store.ErrDamaged):
		return false
	case u.onlyCopy:
		return true
	case u.header.Dependents:
		return false // The old record may have expired, or may be a manifest.
	}
	// A remove takes a version only if the key exists, which a damaged table hides.
	return op.Kind == kv.Put || !errors.Is(cause, store.ErrDamagedTable)
}

// expiryOf returns the time of expiry that a write asks for, or 0.
func (u *update) expiryOf(op *wire.Op) wire.Millis {
	return cmp.Or(wire.Millis(op.ExpireAt), expiresAfter(u.now, op.TTL))
}

func (u *update) put(n name, op *wire.Op, old *record) (Outcome, error) {
	next := record{value: op.Value, manifest: op.Manifest, expires: u.expiryOf(op)}
	if op.KeepTTL {
		next.expires = old.expires
	}
	if op.Manifest {
		open, err := u.commitUpload(op.Value)
		if !open {
			return Outcome{Status: wire.UploadGone}, err
		}
	}
	if err := u.supersedeUpload(old); err != nil {
		return Outcome{}, err
	}
	var err error
	next.leased, err = u.bind(n, op, old)
	if err != nil {
		return Outcome{}, err
	}
	return Outcome{Version: u.set(n, old, next)}, nil
}

func (u *update) remove(n name, _ *wire.Op, old *record) (Outcome, error) {
	var err error
	if old.exists() {
		err = u.erase(n, old, wire.Removed)
	}
	return Outcome{Existed: old.exists(), Version: u.header.Version}, err
}

func (u *update) erase(n name, old *record, why wire.Change) error {
	u.log(n, old, record{}, why)
	return cmp.Or(u.supersedeUpload(old), u.afterErase(n, old))
}

func (u *update) add(n name, op *wire.Op, old *record) (Outcome, error) {
	next := record{expires: u.expiryOf(op)}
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
		next.expires, next.leased = old.expires, old.leased
	}
	next.value = strconv.AppendInt(nil, sum, 10)
	return Outcome{Version: u.set(n, old, next), Number: sum}, nil
}

func (u *update) touch(n name, op *wire.Op, old *record) (Outcome, error) {
	switch {
	case !old.exists():
		return Outcome{Status: wire.NotFound}, nil
	case n.table == wire.Uploads && old.expires == 0:
		// A reader's renewal must not put an end to a value that is in use.
		return Outcome{Status: wire.ConditionFailed}, nil
	}
	next := record{value: old.value, manifest: old.manifest, leased: old.leased, expires: u.expiryOf(op)}
	return Outcome{Version: u.set(n, old, next)}, nil
}
