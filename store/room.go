package store

import (
	"fmt"
	"syscall"
)

const (
	// DefaultReserve is the room that a peer leaves free, for removes and upkeep.
	DefaultReserve = 256 << 20
	// leastRoom is what Badger must have to be written to. It maps its files, so a
	// write to a disk that is really full would end the process.
	leastRoom = 32 << 20
	// maxTables keeps Badger within Linux's usual limit of 65,530 mappings. It is
	// about 90 GB of keys and small values.
	maxTables = 50_000
)

// needRoom fails as a write to a full disk does, if Badger may not be written to.
func needRoom(dir string) error {
	if free, err := FreeBytes(dir); err == nil && free < leastRoom {
		return fmt.Errorf("%w: under %d MiB are free", syscall.ENOSPC, leastRoom>>20)
	}
	return nil
}

func (f *Folder) checkRoom() {
	free, err := FreeBytes(f.dir)
	tables := 0
	for _, level := range f.records.db.Levels() {
		tables += level.NumTables
	}
	full := err == nil && free < f.options.Reserve || tables >= maxTables
	room := int64(min(free-f.options.Reserve, 1<<62))
	if full {
		room = 0
	}
	if f.room.Swap(room) != 0 && full {
		f.options.Logger.Warn("the disk or the store is nearly full: puts are refused until there is room",
			"free_bytes", free, "tables", tables, "max_tables", maxTables)
	}
}
