package redis

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/kringle/kringle/kv"
)

// maxCopied bounds the bytes that one job writes, those that it overwrites too, and so its time.
const maxCopied = 1 << 30

var (
	errTooMuch     = fmt.Errorf("%w: the commands take too much memory", kv.ErrTooLarge)
	errTooManyKeys = fmt.Errorf("%w: a transaction or script has at most %d keys; split it", kv.ErrTooLarge, maxKeys)
	errLeased      = fmt.Errorf("%w: one transaction cannot change both the value and the TTL of a key that has a lease", kv.ErrInvalid)
)

// maxKeys leaves room for a compare and a write of each.
const maxKeys = kv.MaxTxnItems / 2

// view is the keys as a transaction under way sees them. It reads from the store, and
// keeps its writes until it commits. It is for one goroutine.
type view struct {
	ctx   context.Context
	store Store
	// keyTTL is the lifetime that the token gives to keys without one.
	keyTTL  time.Duration
	entries map[string]*entry
	// order has the entries as they came.
	order []*entry
	// snapshot says that all that was read is of one moment, and torn that it cannot be.
	snapshot, torn bool
	// contended says that the commit met another writer, and lostKey where that made a write fail.
	contended bool
	lostKey   string
	// size is the bytes of the values, of which payer has been charged for some.
	size, charged int
	payer         *conn

	// job is the one that is running. The rest is about it.
	job *job
	// undo has each entry that it has written, as that was before. replaced is their values' bytes.
	undo             []undo
	replaced, copied int
	// scriptsSince is when its first script started.
	scriptsSince time.Time
}

func (c *conn) newView(ctx context.Context) *view {
	return &view{ctx: ctx, store: c.store, keyTTL: c.token.KeyTTL, entries: map[string]*entry{}, payer: c}
}

// state is a key as a command finds it.
type state struct {
	kv.Result
	exists bool
}

// entry is what a view knows of one key.
type entry struct {
	key string
	state
	// known says that the state has been read or written, and hasValue that its Value has too.
	known, hasValue bool
	// base is the version that was read, or 0 for an absent key. If compared, a command has
	// depended on it.
	base     kv.Version
	fromRing bool
	compared bool
	// failure is why the key could not be read.
	failure error

	newValue, newExpiry bool
	// relative says that the new expiry is the state's TTL, and not its ExpireAt.
	relative bool
	// writer is the job that wrote it last.
	writer *job
}

type undo struct {
	entry  *entry
	before entry
}

func (e *entry) changed() bool { return e.newValue || e.newExpiry }

func (e *entry) answers(kind kv.Kind) bool {
	return e.known && (kind == kv.Stat || e.hasValue || !e.exists)
}

func (v *view) entry(key string) *entry {
	e := v.entries[key]
	if e == nil {
		e = &entry{key: key}
		v.entries[key], v.order = e, append(v.order, e)
	}
	return e
}

// fail ends the job that is running, which then has no effect. Its commands go on, and find no keys.
func (v *view) fail(err error) {
	if v.job.err == nil {
		v.job.err = err
	}
}

func (v *view) withinLimits() bool {
	switch {
	case len(v.order) > maxKeys:
		v.fail(errTooManyKeys)
	case v.size > MaxCommand || v.replaced > MaxCommand || v.copied > maxCopied:
		v.fail(errTooMuch)
	}
	return v.job.err == nil
}

// grow counts memory, and charges for it in large steps.
func (v *view) grow(bytes int) {
	v.size += bytes
	if due := v.size - v.charged; due > chargeStep {
		v.payer.charge(due)
		v.charged = v.size
	}
}

// read is a Get or Stat on which the transaction depends.
func (v *view) read(kind kv.Kind, key string) state {
	if !v.withinLimits() {
		return state{}
	}
	e := v.entry(key)
	if !e.answers(kind) && e.failure == nil {
		v.job.learned = append(v.job.learned, read{kind, key})
		r, err := v.store.Do(v.ctx, kv.Op{Kind: kind, Key: key, Inline: v.job.inline})
		v.snapshot = false
		v.found(e, kind, r, err)
	}
	if !e.answers(kind) {
		v.fail(e.failure)
		return state{}
	}
	e.compared = e.compared || e.fromRing && !e.newValue
	return e.state
}

// write takes a Put, Touch or Remove, whatever its condition. A Touch needs a key that
// has been found to exist.
func (v *view) write(op kv.Op) {
	if op.KeepTTL && !v.read(kv.Stat, op.Key).exists {
		op.KeepTTL = false
	}
	if v.job.err != nil {
		return
	}
	e := v.entry(op.Key)
	if e.writer != v.job {
		v.undo, v.replaced = append(v.undo, undo{e, *e}), v.replaced+len(e.Value)
		e.writer = v.job
	}
	if op.Kind != kv.Touch {
		v.grow(len(op.Value) - len(e.Value))
		v.copied += len(op.Value)
		e.Value, e.Size, e.exists = op.Value, int64(len(op.Value)), op.Kind == kv.Put
		e.known, e.hasValue, e.newValue = true, true, true
		e.Leased = e.Leased && op.KeepTTL
	}
	if !op.KeepTTL {
		e.expireBy(op, v.keyTTL)
	}
	if e.Leased && e.newValue && e.newExpiry {
		v.fail(errLeased)
	}
	v.withinLimits()
}

func (e *entry) expireBy(op kv.Op, keyTTL time.Duration) {
	if op.TTL == 0 && op.ExpireAt == 0 && e.exists {
		op.TTL = keyTTL
	}
	e.TTL, e.ExpireAt, e.newExpiry, e.relative = op.TTL, op.ExpireAt, true, op.ExpireAt == 0
	if op.TTL > 0 {
		e.ExpireAt = time.Now().Add(op.TTL).UnixMilli()
	} else if op.ExpireAt > 0 {
		e.TTL = max(time.Until(time.UnixMilli(op.ExpireAt)), time.Millisecond)
	}
}

// readFor says what must be known of a key to do an operation on it.
func readFor(op kv.Op) (kind kv.Kind, needed bool) {
	if op.Kind == kv.Get || op.Kind == kv.Add {
		return kv.Get, true
	}
	return kv.Stat, op.Kind != kv.Put || op.If != kv.Always || op.KeepTTL
}

// do answers an operation as the store would.
func (v *view) do(op kv.Op) (kv.Result, error) {
	var old state
	if kind, needed := readFor(op); needed {
		old = v.read(kind, op.Key)
	}
	reads := op.Kind == kv.Get || op.Kind == kv.Stat
	switch {
	case op.If == kv.IfAbsent && old.exists, op.If == kv.IfPresent && !old.exists:
		return kv.Result{}, kv.ErrCondition
	case !old.exists && (reads || op.Kind == kv.Touch):
		return kv.Result{}, kv.ErrNotFound
	case reads:
		return old.Result, nil
	case op.Kind == kv.Add:
		return v.add(op, old)
	case old.exists || op.Kind == kv.Put:
		v.write(op)
	}
	return kv.Result{Existed: old.exists}, nil
}

func (v *view) add(op kv.Op, old state) (kv.Result, error) {
	number, ok := parseInt(old.Value)
	if old.exists && !ok {
		return kv.Result{}, kv.ErrNotNumber
	}
	sum := number + op.Delta
	if (sum > number) != (op.Delta > 0) {
		return kv.Result{}, kv.ErrOverflow
	}
	v.write(kv.Op{Kind: kv.Put, Key: op.Key, Value: strconv.AppendInt(nil, sum, 10), KeepTTL: true})
	return kv.Result{Number: sum}, nil
}

// runJob runs a job's calls, all or none.
func (v *view) runJob(j *job) {
	clear(v.undo)
	v.job, v.undo, v.replaced, v.copied, v.scriptsSince = j, v.undo[:0], 0, 0, time.Time{}
	j.err, j.learned, j.messages = nil, nil, nil
	size := 0
	for _, k := range j.calls {
		if !k.finished && j.err == nil {
			k.reply = k.apply(v)
			size += k.reply.Size()
		}
	}
	if size > MaxCommand {
		v.fail(errTooMuch)
	}
	j.wrote = j.err == nil && len(v.undo) > 0
	for i := len(v.undo) - 1; j.err != nil && i >= 0; i-- {
		u := &v.undo[i]
		v.size += len(u.before.Value) - len(u.entry.Value)
		*u.entry = u.before
	}
}
