package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// These are the store's names in a data folder. The large values are within the state.
const (
	stateDir = "state"
	largeDir = "large"
	logDir   = "log"
	lockFile = "state.lock"
)

// Open opens or makes the store in dir. It rebuilds a damaged state: see Losses.
func Open(dir string, o Options) (*Folder, error) {
	return open(dir, o, system{}, runtime.GOOS == "windows")
}

func open(dir string, o Options, fsys fileSystem, ownSyncs bool) (*Folder, error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Reserve = cmp.Or(o.Reserve, DefaultReserve)
	if o.Fail == nil {
		o.Fail = func(err error) { o.Logger.Error("the store has stopped", "error", err) }
	}
	format, err := readFormat(fsys, dir)
	if err != nil {
		return nil, err
	}
	if err := needRoom(dir); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w; free some, then start the peer again", dir, err)
	}
	f := &Folder{dir: dir, fs: fsys, options: o, stop: make(chan struct{}), lock: flock.New(filepath.Join(dir, lockFile))}
	// Badger's own lock would come too late for an inspection.
	locked, err := f.lock.TryLock()
	if !locked {
		return nil, fmt.Errorf("open the store in %s: %w", dir, cmp.Or(err, errors.New("it is in use; stop the peer that has it")))
	}
	// An opening does not wait for room: its caller hears of the shortage.
	impatient := make(chan struct{})
	close(impatient)
	f.waiter.stop = impatient
	at := site{filepath.Join(dir, stateDir), fsys, o.Logger, &f.waiter, f.damaged, ownSyncs}
	if err := f.load(at, format); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), f.lock.Unlock())
	}
	f.waiter.stop = f.stop
	f.checkRoom()
	f.appends.init()
	f.commits.init()
	f.logWriter.Go(f.writeLog)
	f.stateWriter.Go(f.writeState)
	f.workers.Go(func() { f.every(time.Second, f.checkRoom) })
	f.upkeepDone = make(chan struct{})
	go func() {
		defer close(f.upkeepDone)
		f.upkeep()
	}()
	return f, nil
}

func (f *Folder) load(at site, format int) error {
	if err := finishSalvage(f.fs, at.dir); err != nil {
		return err
	}
	blobs, err := openBlobs(f.fs, filepath.Join(at.dir, largeDir), filepath.Join(f.dir, logDir))
	if err != nil {
		return err
	}
	if err := f.fs.MkdirAll(blobs.logDir); err != nil {
		return err
	}
	var past history
	f.log, past, err = readLog(blobs)
	if err != nil {
		return err
	}
	found, err := readState(at, blobs, past)
	if err != nil {
		return err
	}
	// A log that is cut or zeroed looks like one that ends there. The state knows better.
	past.lost = past.lost || past.end().before(found.index.log)
	if err := f.upgrade(at, format); err != nil {
		return err
	}
	f.records, err = openRecords(at, f.log, found, cmp.Or(f.options.bundleAbove, bundleAbove))
	if err != nil {
		return err
	}
	if err := f.begin(past); err != nil {
		return errors.Join(err, f.records.close())
	}
	return nil
}

// readState inspects the state, after a salvage if it needs one.
func readState(at site, b *blobs, past history) (*inspection, error) {
	if err := restoreMemtables(at.fs, at.dir); err != nil {
		return nil, err
	}
	found, err := inspectInParts(at.fs, at.dir, min(runtime.GOMAXPROCS(0), maxParts))
	if err == nil && found.passes(past) {
		return found, nil
	}
	// One pass needs fewer open files, and tells exactly what is damaged.
	found, err = inspect(at.fs, at.dir, listed, nil)
	if err != nil || found.passes(past) {
		return found, err
	}
	if err := salvage(at, b, found, past.commit); err != nil {
		return nil, err
	}
	found, err = inspect(at.fs, at.dir, listed, nil)
	if err == nil && !found.passes(past) {
		err = errors.New("its state is damaged again right after it was rebuilt; check the disk")
	}
	return found, err
}

// upgrade makes a folder of an earlier format one of this, which reads all the rest as it is.
func (f *Folder) upgrade(at site, format int) error {
	if format == Format {
		return nil
	}
	if format == 1 {
		e, err := openEngine(at, format1Memtable)
		if err != nil {
			return err
		}
		if err := errors.Join(e.close(), e.failure()); err != nil {
			return err
		}
	}
	return markFormat(f.fs, f.dir)
}

// begin settles the folder's Life, and readies the log.
func (f *Folder) begin(past history) error {
	r := f.records
	life, err := r.get(lifeKey, Whole)
	if err := errors.Join(err, f.fs.SyncDir(f.dir)); err != nil {
		return err
	}
	if len(life.Data) == 8 {
		f.life = binary.BigEndian.Uint64(life.Data)
	}
	if past.lost && f.life != 0 {
		f.options.Logger.Error("synced writes are missing from this folder: its replicas retire, and will be replaced")
	}
	if past.lost || f.life == 0 || f.options.Restored {
		// The new life is safe before the evidence of damage is cut off.
		f.life = rand.Uint64() | 1
		r.latest.log = position{}
		var b Batch
		b.Set(lifeKey, binary.BigEndian.AppendUint64(nil, f.life))
		if err := r.write(&b); err != nil {
			return err
		}
	}
	f.replay = past.payloads
	return f.log.open(past)
}
