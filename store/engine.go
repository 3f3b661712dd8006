package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
)

const (
	// memtable is the size of Badger's. It fails to replay a larger one, such as
	// format 1 left after a crash.
	memtable        = 4 << 20
	format1Memtable = 8 << 20
	// levelZeroTables is how many flushed memtables start a compaction.
	levelZeroTables = 12

	// These keep a transaction within Badger's limits, which follow from the memtable's size.
	txnBytes   = 480 << 10
	txnEntries = 4096
)

// site is a folder for Badger, and what it needs of its surroundings.
type site struct {
	dir    string
	fs     fileSystem
	logger *slog.Logger
	waiter *waiter
	// damaged is told once, and must not block.
	damaged func(error)
	// ownSyncs says that Badger's syncs do nothing, as on Windows.
	ownSyncs bool
}

// engine is an open Badger, with what it takes to keep it from losing records.
type engine struct {
	site
	db     *badger.DB
	guard  *guard
	copies *copies
	idler  idler
	// memtable is the number of the newest one whose name is synced.
	memtable int
	damage   atomic.Pointer[error]
}

func openEngine(at site, memtable int64) (*engine, error) {
	e := &engine{site: at}
	e.guard = newGuard(e)
	replayed, err := e.tidy()
	if err != nil {
		return nil, err
	}
	if at.ownSyncs {
		e.copies = newCopies(at)
	}
	if err := e.copies.syncClosed(); err != nil {
		return nil, err
	}
	// The value log stays unused: it hides read errors, and frees room only after
	// compactions that a few large values never cause. With a place for each
	// memtable that it replays, the opening waits for no compaction.
	opts := badger.DefaultOptions(at.dir).
		WithSyncWrites(true).WithDetectConflicts(false).WithMetricsEnabled(false).
		WithMemTableSize(memtable).WithNumMemtables(max(2, replayed)).WithNumCompactors(2).
		WithNumLevelZeroTables(levelZeroTables).WithNumLevelZeroTablesStall(2 * levelZeroTables).
		WithBaseTableSize(2 << 20).WithBaseLevelSize(12 << 20).WithLevelSizeMultiplier(4).
		WithValueThreshold(2 * inlineLimit).WithValueLogFileSize(1 << 20).
		WithCompression(options.None).WithBlockCacheSize(0).
		WithLogger(e.guard)
	// Most of a busy peer's memory is table builders, each of twice a table's size,
	// rounded up to a power of two. With every table small, and a memtable fitting
	// in that, none grows. With levels close in size, few run at once.
	opts.TableSizeMultiplier = 1
	e.db, err = badger.OpenManaged(opts)
	if err != nil {
		return nil, err
	}
	e.guard.opened()
	e.memtable, err = newestMemtable(at.fs, at.dir)
	if err := errors.Join(err, at.fs.SyncDir(at.dir)); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

// tidy spares Badger all that it may fail to read, and counts the memtables.
func (e *engine) tidy() (memtables int, err error) {
	files, err := e.fs.ReadDir(e.dir)
	for _, f := range files {
		path := filepath.Join(e.dir, f.Name())
		switch ext := filepath.Ext(path); {
		case ext == ".vlog" || f.Name() == "DISCARD" || f.Name() == badger.KeyRegistryFileName:
			// These hold nothing of ours, and Badger makes them anew.
			err = errors.Join(err, e.fs.Remove(path))
		case ext == memtableExt:
			memtables++
			err = errors.Join(err, trimMemtable(e.fs, path))
		}
	}
	return memtables, err
}

// trimMemtable cuts off a torn write. It syncs the rest, because later commits
// build on all that is read.
func trimMemtable(fsys fileSystem, path string) error {
	data, err := fsys.ReadFile(path)
	if err != nil {
		return err
	}
	end := memtableEnd(data)
	if end == 0 {
		return fsys.Remove(path)
	}
	f, err := fsys.OpenFile(path, os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(int64(end)), f.Sync(), f.Close())
}

// put writes and syncs entries at one version, in as many transactions as it takes.
func (e *engine) put(entries []entry, version uint64) error {
	for len(entries) > 0 {
		n, size := 0, 0
		for ; n < min(len(entries), txnEntries) && size < txnBytes; n++ {
			size += keyCost + len(entries[n].key) + len(entries[n].stored)
		}
		e.idler.note(size)
		if err := e.waiter.retry(func() error { return needRoom(e.dir) }); err != nil {
			return err
		}
		if err := e.transact(entries[:n], version); err != nil {
			return err
		}
		if err := e.waiter.retry(e.syncFiles); err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

// transact writes what one of Badger's transactions would. Those keep their entries in a
// map, which costs time and loses the order that makes a memtable cheap to fill.
func (e *engine) transact(entries []entry, version uint64) error {
	if err := e.failure(); err != nil {
		return err
	}
	loader := e.db.NewKVLoader(1)
	kv := pb.KV{Version: version, Meta: []byte{0}}
	var err error
	for i := 0; err == nil && i < len(entries); i++ {
		kv.Key, kv.Value, kv.Meta[0] = entries[i].key, entries[i].stored, flagInTxn
		if kv.Value == nil {
			kv.Meta[0] |= flagDeleted
		}
		err = loader.Set(&kv)
	}
	kv.Key, kv.Value, kv.Meta[0] = []byte(txnEndKey), strconv.AppendUint(nil, version, 10), flagEndsTxn
	if err == nil {
		err = errors.Join(loader.Set(&kv), loader.Finish())
	}
	if err != nil {
		// Badger may be left without a memtable. Only a new opening mends that.
		return e.condemn(fmt.Errorf("%w: Badger failed to write: %w", ErrDamagedTable, err))
	}
	return nil
}

// syncFiles syncs what Badger does not. That includes the name of each new
// memtable: to sync the folder after every commit would cost a tenth of all puts.
func (e *engine) syncFiles() error {
	for exists(filepath.Join(e.dir, fmt.Sprintf("%05d%s", e.memtable+1, memtableExt))) {
		if err := e.fs.SyncDir(e.dir); err != nil {
			return err
		}
		e.memtable++
	}
	return e.copies.syncOpen(e.db)
}

// newestMemtable returns the number of the memtable that Badger writes to.
func newestMemtable(fsys fileSystem, dir string) (newest int, err error) {
	files, err := fsys.ReadDir(dir)
	for _, f := range files {
		if n, err := strconv.Atoi(strings.TrimSuffix(f.Name(), memtableExt)); err == nil {
			newest = max(newest, n)
		}
	}
	return newest, err
}

// condemn ends all reading and writing, because nothing that Badger says can be
// believed any more. It returns the first reason.
func (e *engine) condemn(reason error) error {
	if e.damage.CompareAndSwap(nil, &reason) {
		e.damaged(reason)
	}
	return e.failure()
}

func (e *engine) failure() error {
	if reason := e.damage.Load(); reason != nil {
		return *reason
	}
	return nil
}

func (e *engine) close() error {
	e.guard.closing()
	e.idler.resume()
	err := e.db.Close()
	err = errors.Join(err, e.copies.syncClosed())
	if err == nil {
		e.guard.closed()
	}
	return errors.Join(err, e.copies.syncClosed())
}
