package arc

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// blindLimit is the size of the largest value that a put may store without
// reading, and counting, the one that it replaces.
const blindLimit = 16 << 10

func (r *replica) record(n name, depth store.Depth) (record, error) {
	v, err := r.h.state.Get(r.space.recordKey(n), depth)
	if err != nil {
		return record{}, err
	}
	return parseRecord(v)
}

func expiresAfter(now millis, ttl time.Duration) millis {
	if ttl == 0 {
		return 0
	}
	return now + millis((ttl+time.Millisecond-1)/time.Millisecond)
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

// write applies one command. Its result depends on nothing but the log.
func (r *replica) write(cmd *command, earlier, later millis) (result wire.Result, err error) {
	op, n := &cmd.op, name{cmd.op.Table, cmd.pos, cmd.op.Key}
	if !r.arc().Contains(n.pos) || n.table >= wire.Tables {
		return wire.Result{Status: wire.Invalid}, nil
	}
	next := record{value: op.Value, manifest: op.Manifest, expires: expiresAfter(later, op.TTL)}
	plain := op.If == kv.Always && !op.KeepTTL
	if op.Kind == kv.Put && plain && !r.careful && !next.needsCare() {
		r.blind += weight(n, len(op.Value))
		result.Version = r.store(n, &next)
		return result, nil
	}
	old, err := r.record(n, store.WholeIf(op.Kind == kv.Touch))
	if err != nil {
		// A copy that cannot be spared lets a write that needs no old value heal it.
		// Beside others it must be sure to do as they do: that the record exists, and
		// that nothing hangs on it.
		heals := plain && (op.Kind == kv.Put || op.Kind == kv.Remove)
		sure := !r.careful && errors.Is(err, store.ErrDamaged) && !errors.Is(err, store.ErrDamagedTable)
		if len(r.desc.Members) > 1 && (!heals || !sure || len(r.desc.Peers()) > 2) {
			return result, err
		}
		if !heals {
			return wire.Result{Status: wire.Damaged}, nil
		}
		old = record{version: 1}
	}
	if old.expired(earlier) {
		if err := r.erase(n, &old, wire.Expired, later); err != nil {
			return result, err
		}
		old = record{}
	}
	if !holds(op, &old) {
		result.Status, result.Version = wire.ConditionFailed, old.version
		return result, nil
	}
	switch op.Kind {
	case kv.Put:
		if op.KeepTTL {
			next.expires = old.expires
		}
		if op.Manifest {
			if ok, err := r.moveUpload(op.Value, wire.UploadOpen, wire.UploadCommitted, 0); !ok {
				return wire.Result{Status: wire.UploadGone}, err
			}
		}
	case kv.Add:
		if result.Number, result.Status = add(&old, op.Delta); result.Status != wire.OK {
			return result, nil
		}
		next = record{value: strconv.AppendInt(nil, result.Number, 10), expires: old.expires}
	case kv.Touch:
		if !old.exists() {
			return wire.Result{Status: wire.NotFound}, nil
		}
		if n.table == wire.Uploads && old.expires == 0 {
			// A reader's renewal must not put an end to a value that is in use.
			return wire.Result{Status: wire.ConditionFailed}, nil
		}
		// The manifest stays, so its upload is not superseded.
		next.value, next.manifest, old.manifest = old.value, old.manifest, false
	case kv.Remove:
		if result.Existed = old.exists(); result.Existed {
			err = r.erase(n, &old, wire.Removed, later)
		}
		result.Version = r.version
		return result, err
	default:
		return result, nil
	}
	if err := r.release(n, &old, later); err != nil {
		return result, err
	}
	r.counted += weight(n, len(next.value))
	result.Version = r.store(n, &next)
	return result, nil
}

func add(old *record, delta int64) (int64, wire.Status) {
	if !old.exists() {
		return delta, wire.OK
	}
	text := string(old.value[:min(len(old.value), 32)])
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || old.manifest || strconv.FormatInt(n, 10) != text {
		return 0, wire.NotNumber
	}
	if sum := n + delta; sum > n == (delta > 0) {
		return sum, wire.OK
	}
	return 0, wire.Overflow
}

func (r *record) needsCare() bool { return r.expires != 0 || r.manifest || len(r.value) > blindLimit }

// store writes a record with the next version.
func (r *replica) store(n name, rec *record) kv.Version {
	r.version++
	rec.version, rec.size = r.version, len(rec.value)
	r.careful = r.careful || rec.needsCare()
	// The history gets a copy of the value, or none, so that it pins no log entry.
	if key := r.space.recordKey(n); rec.size <= store.SmallSize {
		data := append(rec.header(rec.size), rec.value...)
		r.h.state.Put(key, data)
		rec.value = data[len(data)-rec.size:]
	} else if r.h.state.PutLogged(key, rec.header(0), rec.value, r.applying); rec.size <= wire.MaxPolledValue {
		rec.value = bytes.Clone(rec.value)
	} else {
		rec.value = nil
	}
	r.h.indexExpiry(r.space, n, rec.expires)
	r.expiry.note(rec.expires)
	r.history.add(n, *rec, wire.Written, r.h.tailBytes())
	return rec.version
}

func (h *Host) indexExpiry(s space, n name, expires millis) {
	if expires != 0 {
		h.state.Put(s.expiryKey(expires, n), []byte{1})
	}
}

// release undoes all that hangs on a record which is about to go.
func (r *replica) release(n name, old *record, now millis) (err error) {
	if !old.exists() {
		return nil
	}
	r.counted -= weight(n, old.size)
	if old.expires != 0 {
		r.h.state.Delete(r.space.expiryKey(old.expires, n))
	}
	if old.manifest {
		_, err = r.moveUpload(old.value, wire.UploadCommitted, wire.UploadSuperseded, expiresAfter(now, wire.ReaderGrace))
	}
	return err
}

func (r *replica) erase(n name, old *record, why wire.Change, now millis) error {
	r.version++
	r.h.state.Delete(r.space.recordKey(n))
	r.history.add(n, record{version: r.version}, why, r.h.tailBytes())
	if ended := r.h.config.UploadEnded; n.table == wire.Uploads && r.lead != nil && ended != nil {
		r.h.env.After(0, func() { ended(n.key) })
	}
	return r.release(n, old, now)
}

// moveUpload takes a manifest's upload from one state to the next. The two lie
// in one arc, so a commit and an abort exclude each other.
func (r *replica) moveUpload(manifest []byte, from, to wire.UploadState, expires millis) (bool, error) {
	id := string(manifest[:min(len(manifest), wire.UploadIDSize)])
	n := name{wire.Uploads, wire.Position(wire.Uploads, id), id}
	if !r.arc().Contains(n.pos) {
		return false, nil
	}
	old, err := r.record(n, store.Whole)
	if err != nil || len(old.value) == 0 || old.value[0] != from {
		return false, err
	}
	next := record{value: append([]byte{to}, old.value[1:]...), expires: expires}
	err = r.release(n, &old, 0)
	r.counted += weight(n, len(next.value))
	r.store(n, &next)
	return err == nil, err
}
