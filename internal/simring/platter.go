package simring

import (
	"slices"

	"github.com/tidwall/btree"
)

type records = btree.Map[string, []byte]

// platter is what a disk has synced, and so what outlives a crash.
type platter struct {
	life     uint64
	segments [][][]byte
	// appends counts those that the log has ever had.
	appends uint64
	state   *records
	// used is the length of the state's keys and values.
	used int64
	// damaged keys fail their checksum until they are written again.
	damaged map[string]bool
}

func newPlatter(life uint64) *platter {
	return &platter{life: life | 1, segments: make([][][]byte, 1), state: new(records), damaged: map[string]bool{}}
}

func (p *platter) clone() *platter {
	c := &platter{life: p.life, appends: p.appends, state: p.state.Copy(), used: p.used, damaged: map[string]bool{}}
	for _, s := range p.segments {
		c.segments = append(c.segments, slices.Clone(s))
	}
	return c
}

// set writes a key of the state. A nil value deletes it.
func (p *platter) set(key string, value []byte) {
	delete(p.damaged, key)
	var old []byte
	var existed bool
	if value == nil {
		old, existed = p.state.Delete(key)
	} else {
		old, existed = p.state.Set(key, value)
		p.used += int64(len(key) + len(value))
	}
	if existed {
		p.used -= int64(len(key) + len(old))
	}
}

// records visits the keys that hold a record of some arc. Their layout is that of
// docs/architecture.md: 'd', a space, a table, a position, the key.
func (p *platter) records(visit func(key string, value []byte)) {
	p.state.Ascend("d", func(key string, value []byte) bool {
		if key[0] == 'd' {
			visit(key, value)
		}
		return key[0] == 'd'
	})
}

// Damage spoils one record, by chance. Unless silent, reading it fails; if silent,
// it has a wrong value that passes its checksum. It reports whether there was one.
func (d *Disk) Damage(silent bool) bool {
	var keys []string
	d.records(func(key string, _ []byte) { keys = append(keys, key) })
	if len(keys) == 0 {
		return false
	}
	key := pick(d.node.Rand(), keys...)
	if silent {
		value, _ := d.state.Get(key)
		d.set(key, append(slices.Clip(value), '!'))
	} else {
		d.damaged[key] = true
	}
	return true
}
