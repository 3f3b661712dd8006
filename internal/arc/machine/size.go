package machine

import (
	"errors"
	"hash/crc32"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// recordOverhead is about what a record takes beyond its key and its value.
const recordOverhead = 32

// Size is how much an arc holds. Every write keeps it exact. Each replica counts for
// itself, and sets Estimated whenever it cannot.
type Size struct {
	Records int64
	// Bytes is the length of all keys and values.
	Bytes int64
	// Unfinished counts the records that are transactions' intents and decisions. While it is 0
	// and not Estimated, nobody looks for intents, so it must never be too low.
	Unfinished int64
	// Estimated says that the records must be counted again, as after a split.
	Estimated bool
}

// Room is about what the records take on a disk.
func (s Size) Room() int64 { return s.Bytes + recordOverhead*s.Records }

func (s *Size) add(n name, valueSize int) { s.count(n, valueSize, 1) }

func (s *Size) subtract(n name, valueSize int) { s.count(n, valueSize, -1) }

func (s *Size) count(n name, valueSize int, sign int64) {
	if n.table == wire.Archive {
		return // It has a limit of its own, and differs between replicas.
	}
	s.Records += sign
	s.Bytes += sign * int64(len(n.key)+valueSize)
	if ofTransactions(n.table) {
		s.Unfinished += sign
	}
}

// Measure counts the records, and makes the size exact. One count runs at a time.
func (m *Machine) Measure() Job[Size] {
	region, before, miscounts := m.Region(), m.header.Size, m.miscounts
	count := newJob(m.config.Store.View(), func(view store.View) (size Size, err error) {
		walkErr := region.walk(view, region.first(wire.Users), store.Head, func(n name, v store.Value) bool {
			var rec record
			rec, err = parseRecord(v)
			size.add(n, rec.size)
			return err == nil
		})
		return size, errors.Join(walkErr, err)
	})
	finish := func() (Size, error) {
		counted, err := count.Finish()
		if err != nil {
			return Size{}, err
		}
		// The writes since the count began have been counted as they came.
		size := &m.header.Size
		size.Records += counted.Records - before.Records
		size.Bytes += counted.Bytes - before.Bytes
		size.Unfinished += counted.Unfinished - before.Unfinished
		size.Estimated = m.miscounts != miscounts
		return *size, nil
	}
	return Job[Size]{count.Run, finish}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum reads every record. Replicas that have applied the same entries get the same sum.
func (m *Machine) Checksum() Job[uint64] {
	region := m.Region()
	return newJob(m.config.Store.View(), func(view store.View) (sum uint64, err error) {
		const prime = 0x100000001b3
		err = region.walk(view, region.first(wire.Users), store.Whole, func(n name, v store.Value) bool {
			if n.table == wire.Archive {
				return true // Each replica trims its own.
			}
			ofName := crc32.Checksum(n.appendTo(nil), castagnoli)
			sum = sum*prime + uint64(crc32.Update(ofName, castagnoli, v.Data))
			return true
		})
		return sum, err
	})
}
