package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// The state's folder has these after its name while it is being rebuilt, and once
// it is set aside.
const (
	rebuiltSuffix = ".new"
	asideSuffix   = ".damaged-"
)

// finishSalvage completes or drops a salvage that a crash cut short.
func finishSalvage(fsys fileSystem, dir string) error {
	rebuilt := dir + rebuiltSuffix
	switch {
	case !exists(rebuilt):
		return nil
	case exists(dir):
		return fsys.Remove(rebuilt)
	}
	return fsys.Rename(rebuilt, dir)
}

// salvage puts a new state in the place of a damaged one, with all that can be
// read of it. The old one is set aside whole. Unless the new one proves to lack
// nothing, it has no Life, so it gets a new one.
func salvage(at site, b *blobs, flawed *inspection, logged uint64) error {
	found, err := inspect(at.fs, at.dir, unlisted, nil)
	if err == nil && !found.proves(logged) {
		found, err = inspect(at.fs, at.dir, remnants, nil)
	}
	if err != nil {
		return err
	}
	whole := found.proves(logged)
	rebuilt := at
	rebuilt.dir += rebuiltSuffix
	if err := needRoomFor(at.dir, found.index.bytes+found.index.bundled*3/2); err != nil {
		return err
	}
	// The new commit outranks any that the log or a file of large values remembers.
	newestPack, err := b.linkAll(filepath.Join(rebuilt.dir, largeDir))
	if err != nil {
		return err
	}
	written := &index{commit: max(found.index.commit, logged, newestPack) + 1, log: found.index.log}
	if err := copyRecords(at, rebuilt, found.reach, whole, written); err != nil {
		return err
	}
	aside := fmt.Sprint(at.dir, asideSuffix, time.Now().UnixMilli())
	if whole {
		at.logger.Warn("the state was damaged, and is rebuilt with nothing lost; the old one may be removed",
			"damage", describe(flawed.flaws), "folder", aside)
	} else {
		loss := lossOf(found, logged)
		loss.Folder = aside
		if err := loss.save(at.fs, at.dir); err != nil {
			return err
		}
		at.logger.Error(loss.String())
	}
	return swap(at.fs, at.dir, aside)
}

// swap ensures that a crash finds the old state, or else the rebuilt one.
func swap(fsys fileSystem, dir, aside string) error {
	if err := fsys.SyncDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := fsys.Rename(dir, aside); err != nil {
		return err
	}
	if err := fsys.SyncDir(filepath.Dir(dir)); err != nil {
		return err
	}
	// The opening syncs this name before it acknowledges anything.
	return fsys.Rename(dir+rebuiltSuffix, dir)
}

func needRoomFor(dir string, size int64) error {
	need := uint64(size + size/8 + 2*leastRoom)
	if free, err := FreeBytes(dir); err == nil && free < need {
		return fmt.Errorf("its state is damaged, and to rebuild it takes %d MiB, of which %d are free; "+
			"free some room and start the peer again, or move %s away if other peers have its arcs", need>>20, free>>20, dir)
	}
	return nil
}

// copyRecords writes the live records of one folder to another, as one commit. All are loose there.
func copyRecords(from, to site, reach reach, keepLife bool, written *index) error {
	e, err := openEngine(to, memtable)
	if err != nil {
		return err
	}
	var entries []entry
	size := 0
	records := unbundler{reader: bundleReader{fs: from.fs, dir: from.dir}}
	defer records.reader.close()
	records.visit = func(record entry) error {
		if !keepLife && string(record.key) == lifeKey {
			return nil
		}
		written.add(markOf(record.key, record.stored))
		entries = append(entries, record.clone())
		size += keyCost + len(record.key) + len(record.stored)
		if size < 4*txnBytes {
			return nil
		}
		full := entries
		entries, size = nil, 0
		return e.put(full, written.commit)
	}
	copied, err := inspect(from.fs, from.dir, reach, records.add)
	if err == nil {
		err = records.finish()
	}
	if err == nil && keepLife && (!copied.proves(0) || records.unread > 0) {
		err = errors.New("its state is damaged, and read differently a second time; check the disk, and start the peer again")
	}
	if err == nil {
		err = e.put(append(entries, commitEntry(written)), written.commit)
	}
	return errors.Join(err, e.close(), e.failure())
}

// linkAll gives each file of large values a second name in another folder. It
// returns the last commit that wrote one.
func (b *blobs) linkAll(dir string) (newest uint64, err error) {
	files, err := b.list()
	if err := errors.Join(err, b.fs.MkdirAll(dir)); err != nil {
		return 0, err
	}
	for id := range files {
		if id.count > 0 {
			newest = max(newest, id.number)
		}
		if id.holdsBundles() {
			continue
		}
		if err := linkOrCopy(b.fs, b.path(id), filepath.Join(dir, id.String())); err != nil {
			return 0, err
		}
	}
	return newest, b.fs.SyncDir(dir)
}

func linkOrCopy(fsys fileSystem, from, to string) error {
	var refusal *os.LinkError
	if err := fsys.Link(from, to); !errors.As(err, &refusal) {
		return err
	}
	// Some file systems have no links.
	data, err := fsys.ReadFile(from)
	if err != nil {
		return err
	}
	return writeAt(fsys, to, data, 0)
}
