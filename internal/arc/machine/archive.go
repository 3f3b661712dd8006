package machine

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// The archive holds the changes to followed keys, as records of the table wire.Archive.
// Each lies at its key's position and is named by its version, so splits and snapshots
// carry it. No command reads it, so each replica may trim its own.

// archiveOverhead is about what an archived change takes beyond its key and its value.
const archiveOverhead = 48

// archived is a change as the value of its record in the archive.
type archived change

func (a *archived) Code(c *codec.Codec) {
	codec.Uint(c, &a.table)
	codec.Uint(c, &a.kind)
	c.Flags(&a.manifest)
	codec.Int(c, &a.expires)
	codec.Int(c, &a.size)
	c.String(&a.key)
	c.Bytes(&a.value)
}

func archiveName(position uint64, version kv.Version) name {
	return name{table: wire.Archive, position: position, key: string(binary.BigEndian.AppendUint64(nil, uint64(version)))}
}

func archivedVersion(n name) kv.Version {
	var version [8]byte
	copy(version[:], n.key)
	return kv.Version(binary.BigEndian.Uint64(version[:]))
}

// archive stores those of an entry's changes that are followed.
func (m *Machine) archive(changes []change) {
	w, shared := &m.header.Watched, true
	if len(w.followed) == 0 {
		return
	}
	for i := range changes {
		c, wanted := &changes[i], false
		for j := range w.followed {
			if f := &w.followed[j]; f.Table != c.table || !f.Matches(c.key) {
				continue
			}
			if shared {
				w.followed, shared = slices.Clone(w.followed), false
			}
			w.followed[j].last, wanted = c.version, true
		}
		if wanted {
			holder := record{version: c.version}
			data := codec.Append(holder.prefix(len(c.key)+len(c.value)+16), (*archived)(c))
			m.config.Store.Put(m.header.Space.recordKey(archiveName(c.position, c.version)), data)
			w.bytes += int64(len(data) + archiveOverhead)
		}
	}
}

// readArchive returns a region's archived changes after a version, as a history.
func readArchive(view store.View, region Region, after kv.Version) (h history, err error) {
	h.floor = after
	scanErr := region.scan(view, region.first(wire.Archive), store.Whole, func(n name, v store.Value) bool {
		if archivedVersion(n) <= after {
			return true
		}
		holder, parseErr := parseRecord(v)
		c := change{name: name{position: n.position}, record: record{version: holder.version}}
		if parseErr != nil || codec.Decode(holder.value, (*archived)(&c)) != nil {
			err = store.ErrDamaged
			return false
		}
		h.add(&c)
		return true
	})
	slices.SortFunc(h.changes, func(a, b change) int { return cmp.Compare(a.version, b.version) })
	return h, errors.Join(scanErr, err)
}

// recalled is the end of the archive, up to a version, as a Poll has lately read it. To read
// the archive is to pass over all of it. So the next page comes from here, and so do the
// pages of all the other watches that resume after the same outage.
type recalled struct {
	history
	upTo kv.Version
	used bool
}

func (r *recalled) has(version kv.Version) bool {
	return r != nil && r.floor <= version && version < r.upTo
}

// TrimRecalled forgets what Polls have read from the archive, unless one has used it since
// the last call and it fits in room. It returns the bytes that stay.
func (m *Machine) TrimRecalled(room int) int {
	r := m.history.recalled
	if r == nil || !r.used || r.bytes > room {
		m.history.recalled = nil
		return 0
	}
	r.used = false
	return r.bytes
}

// kept is what the archive keeps, given its limit: nothing once nothing is followed.
func (w *Watched) kept(limit int64) int64 {
	if len(w.followed) == 0 {
		return 0
	}
	return limit
}

// TrimDue reports that the archive is enough over its limit to be worth a TrimArchive.
func (m *Machine) TrimDue(limit int64) bool {
	w := &m.header.Watched
	return w.bytes > w.kept(limit)*3/2
}

// Trimmed is one change that TrimArchive has found to be too old.
type Trimmed struct {
	position uint64
	version  kv.Version
	bytes    int64
}

// TrimArchive finds the changes beyond the newest limit bytes, for DeleteArchived. One
// trim runs at a time.
func (m *Machine) TrimArchive(limit int64) Job[[]Trimmed] {
	region, before, keep := m.Region(), m.header.Watched.bytes, m.header.Watched.kept(limit)
	var counted int64
	search := newJob(m.config.Store.View(), func(view store.View) (old []Trimmed, err error) {
		err = region.scan(view, region.first(wire.Archive), store.Head, func(n name, v store.Value) bool {
			old = append(old, Trimmed{n.position, archivedVersion(n), int64(v.Size + archiveOverhead)})
			counted += int64(v.Size + archiveOverhead)
			return true
		})
		slices.SortFunc(old, func(a, b Trimmed) int { return cmp.Compare(a.version, b.version) })
		for ; len(old) > 0 && keep > 0; old = old[:len(old)-1] {
			keep -= old[len(old)-1].bytes
		}
		return old, err
	})
	finish := func() ([]Trimmed, error) {
		old, err := search.Finish()
		if err == nil {
			m.header.Watched.bytes += counted - before // After a split it was that of both halves.
		}
		return old, err
	}
	return Job[[]Trimmed]{search.Run, finish}
}

// DeleteArchived deletes one change from the archive, and changes the header.
func (m *Machine) DeleteArchived(t Trimmed) {
	w := &m.header.Watched
	w.floor, w.bytes = max(w.floor, t.version), w.bytes-t.bytes
	m.config.Store.Delete(m.header.Space.recordKey(archiveName(t.position, t.version)))
}
