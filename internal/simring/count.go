package simring

import "github.com/kringle/kringle/internal/wire"

// Count returns the number of a table's records that have reached the disk.
func (d *Disk) Count(table wire.Table) (n int) {
	d.records(func(key string, _ []byte) {
		if wire.Table(key[5]) == table {
			n++
		}
	})
	return n
}
