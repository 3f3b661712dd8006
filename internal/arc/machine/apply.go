package machine

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// ErrUnsupported reports an entry or a state that only a later release understands.
var ErrUnsupported = errors.New("this release does not support it")

// Entry is a committed entry of the arc's log. Every index must be applied, in order,
// also those with an empty batch.
type Entry struct {
	Index uint64
	Batch wire.Batch
	// Logged, if known, is the entry's bytes in the shared log. Large values in it are
	// then not written a second time.
	Logged store.Part
	// OnlyCopy says that no other replica applies this entry. A command that meets a
	// damaged record may then fail by itself, where it would otherwise stop the machine.
	OnlyCopy bool
}

// Outcome is the answer to one command.
type Outcome struct {
	// Forgotten says that the command is a retry too old to judge. It was not made now.
	Forgotten bool
	Status    wire.Status
	Existed   bool
	Version   kv.Version
	Number    int64
}

// Answer returns the outcome as its caller gets it.
func (o Outcome) Answer() wire.Answer {
	if o.Forgotten {
		return wire.Answer{Verdict: wire.TooOld}
	}
	return wire.Answer{Result: wire.Result{Status: o.Status, Result: kv.Result{Existed: o.Existed, Version: o.Version, Number: o.Number}}}
}

// Effects is what an entry has done.
type Effects struct {
	// Outcomes has one for each command.
	Outcomes []Outcome
	// EndedUploads are those whose chunks may go now.
	EndedUploads []string
	// Unsettled is the work on leases that the leader must start.
	Unsettled []wire.Unsettled
}

// Changes is what an entry does, once Commit is called.
type Changes struct {
	update   update
	outcomes []Outcome
	logged   store.Part
}

// Apply works out what an entry does. The caller must commit that before it uses the machine
// again. After an error or a panic nothing has changed, and the replica must not go on: the
// others may have applied what it could not.
func (m *Machine) Apply(e *Entry) (c *Changes, err error) {
	if level := max(e.Batch.Level, m.header.Level); level > m.config.Supports {
		return nil, fmt.Errorf("feature level %d: %w", level, ErrUnsupported)
	}
	// The retries are too many to copy, so they are changed in place, and restored on failure.
	defer func() {
		if c == nil {
			m.retries.rollBack()
		}
	}()
	u := update{machine: m, header: m.header, now: e.Batch.Time, onlyCopy: e.OnlyCopy, changes: m.config.spare}
	m.config.spare = nil
	u.header.Level = max(u.header.Level, e.Batch.Level)
	outcomes := make([]Outcome, len(e.Batch.Commands))
	for i := range e.Batch.Commands {
		outcomes[i], err = u.once(&e.Batch.Commands[i], e.Index)
		if err != nil {
			return nil, err
		}
	}
	m.retries.age(e.Index)
	return &Changes{u, outcomes, e.Logged}, nil
}

// Commit makes the changes take effect. It cannot fail.
func (c *Changes) Commit() Effects {
	return Effects{Outcomes: c.outcomes, EndedUploads: c.update.commit(c.logged), Unsettled: c.update.unsettled}
}

// update gathers the changes of one entry, so that all or none take effect.
type update struct {
	machine  *Machine
	header   Header
	now      wire.Time
	onlyCopy bool
	changes  []change
	// latest holds each name's last place in the first indexed changes, if they are many.
	latest  map[name]int
	indexed int
	// miscounted says that a record of unknown size was replaced.
	miscounted bool
	unsettled  []wire.Unsettled
	prepared   prepared
}

// change is a record's new state, which for a removal is only a version.
type change struct {
	name
	record
	kind wire.Change
	// oldExpires is the time of expiry that the record had before.
	oldExpires wire.Millis
	// created says that there was no record before.
	created bool
}

// once runs a command, unless an earlier try of it has been run.
func (u *update) once(cmd *wire.Command, index uint64) (Outcome, error) {
	if cmd.Stamp.Session == 0 {
		return u.run(cmd)
	}
	m := u.machine
	if outcome, repeated := m.retries.recall(cmd.Stamp); repeated {
		return outcome, nil
	}
	outcome, err := u.run(cmd)
	if outcome.Status != wire.Blocked { // That did nothing, and is tried again under its stamp.
		m.retries.remember(cmd.Stamp, index, outcome, m.config.Retries)
	}
	return outcome, err
}

// get returns a record as the entry's earlier commands have left it.
func (u *update) get(n name, depth store.Depth) (record, error) {
	switch c := u.lastChange(n); {
	case c == nil:
		return u.machine.load(n, depth)
	case c.kind == wire.Written:
		return c.record, nil
	}
	return record{}, nil
}

func (u *update) lastChange(n name) *change {
	const searchable = 128
	if len(u.changes)-u.indexed > searchable {
		if u.latest == nil {
			u.latest = map[name]int{}
		}
		for ; u.indexed < len(u.changes); u.indexed++ {
			u.latest[u.changes[u.indexed].name] = u.indexed
		}
	}
	for i := len(u.changes) - 1; i >= u.indexed; i-- {
		if c := &u.changes[i]; c.position == n.position && c.name == n {
			return c
		}
	}
	if i, found := u.latest[n]; found {
		return &u.changes[i]
	}
	return nil
}

// set puts next in the place of old, and returns the version that it got.
func (u *update) set(n name, old *record, next record) kv.Version {
	next.size = len(next.value)
	u.header.Size.add(n, next.size)
	u.header.Dependents = u.header.Dependents || next.expires != 0 || next.manifest
	return u.log(n, old, next, wire.Written)
}

func (u *update) log(n name, old *record, next record, kind wire.Change) kv.Version {
	if old.exists() {
		u.header.Size.subtract(n, old.size)
	}
	u.header.Version++
	next.version = u.header.Version
	u.changes = append(u.changes, change{n, next, kind, old.expires, !old.exists()})
	return next.version
}

func (u *update) commit(logged store.Part) (endedUploads []string) {
	m := u.machine
	m.retries.commit()
	m.header = u.header
	if u.miscounted {
		m.header.Size.Estimated = true
		m.miscounts++
	}
	for i := range u.changes {
		c := &u.changes[i]
		m.noteUnfinished(c)
		if p := m.preparedFor(c.name); p != nil {
			m.save(c, p.logged)
		} else {
			m.save(c, logged)
		}
		m.history.add(c)
		if c.table == wire.Uploads && c.kind != wire.Written {
			endedUploads = append(endedUploads, c.key)
		}
	}
	m.archive(u.changes)
	u.prepared.logged = logged
	m.keepPrepared(u.changes, u.prepared)
	const mostSpare = 1024
	if cap(u.changes) <= mostSpare {
		clear(u.changes)
		m.config.spare = u.changes[:0]
	}
	return endedUploads
}

// save writes a change to the store. It leaves the change with a value that does not
// point into a much larger log entry, which the history would otherwise keep in memory.
func (m *Machine) save(c *change, logged store.Part) {
	m.unindexExpiry(c.name, c.oldExpires)
	m.indexExpiry(c.name, c.expires)
	m.indexName(c)
	key := m.header.Space.recordKey(c.name)
	switch {
	case c.kind != wire.Written:
		m.config.Store.Delete(key)
	case c.size <= store.SmallSize:
		data := append(c.prefix(c.size), c.value...)
		m.config.Store.Put(key, data)
		c.value = data[len(data)-c.size:]
	default:
		m.config.Store.PutLogged(key, c.prefix(0), c.value, logged)
		if c.size > wire.MaxPolledValue || ofTransactions(c.table) {
			c.value = nil
		} else if 3*c.size < len(logged.Data) {
			c.value = bytes.Clone(c.value)
		}
	}
}
