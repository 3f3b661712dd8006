package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Options are the settings of a Folder. Only Post is required.
type Options struct {
	// Post runs f on the event loop. It must not block.
	Post func(f func())
	// Fail is told, off the event loop, why the folder cannot go on. The peer
	// should stop. By default the reason is logged.
	Fail   func(error)
	Logger *slog.Logger
	// Restored says that the folder is a backup, which starts a new Life.
	Restored bool
	// Reserve is the free room below which the disk counts as full.
	Reserve uint64
}

// Folder is the Disk in a data folder: log/ and state/.
type Folder struct {
	dir     string
	options Options
	life    uint64
	replay  [][]byte
	log     *log
	records *records
	room    atomic.Int64

	appends queue[logJob]
	commits queue[commitJob]
	stop    chan struct{}
	workers sync.WaitGroup
}

type logJob struct {
	parts        []Part
	done         func()
	rotate, trim bool
}

type commitJob struct {
	batch *Batch
	done  func()
}

// Open opens or makes the store in dir, which the caller must have to itself.
func Open(dir string, o Options) (*Folder, error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Reserve = cmp.Or(o.Reserve, DefaultReserve)
	if o.Fail == nil {
		o.Fail = func(err error) { o.Logger.Error("the store has stopped", "error", err) }
	}
	format, err := readFormat(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir, options: o, stop: make(chan struct{})}
	if err := needRoom(f.dir); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w; free some room, then start the peer again", dir, err)
	}
	if format < Format {
		if err := f.upgrade(format); err != nil {
			return nil, fmt.Errorf("upgrade the store in %s: %w", dir, err)
		}
	}
	if err := f.openState(memtable); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	if err := f.openLog(); err != nil {
		return nil, errors.Join(fmt.Errorf("open the log in %s: %w", dir, err), f.records.db.Close())
	}
	f.checkRoom()
	f.appends.init()
	f.commits.init()
	for _, work := range []func(){f.writeLog, f.writeState, f.upkeep} {
		f.workers.Go(work)
	}
	return f, nil
}

// upgrade makes a folder of an earlier format one of this, which reads all the rest as it is.
func (f *Folder) upgrade(format int) error {
	if format > 1 {
		return markFormat(f.dir)
	}
	if err := f.openState(format1Memtable); err != nil {
		return err
	}
	if err := f.records.db.Close(); err != nil {
		return err
	}
	return markFormat(f.dir)
}

func (f *Folder) openState(memtable int64) (err error) {
	dir, logDir := filepath.Join(f.dir, "state"), filepath.Join(f.dir, "log")
	if f.records, err = openRecords(dir, logDir, memtable, f.options.Logger); !errors.Is(err, ErrDamaged) {
		return err
	}
	aside := fmt.Sprintf("%s.damaged-%d", dir, time.Now().UnixMilli())
	f.options.Logger.Error("the state is damaged: it is set aside, and this peer starts empty", "error", err, "folder", aside)
	if err := os.Rename(dir, aside); err != nil {
		return err
	}
	f.records, err = openRecords(dir, logDir, memtable, f.options.Logger)
	return err
}

func (f *Folder) openLog() (err error) {
	if err := errors.Join(os.MkdirAll(f.records.blobs.logDir, 0o700), syncDir(f.dir)); err != nil {
		return err
	}
	var past history
	if f.log, past, err = readLog(f.records.blobs); err != nil {
		return err
	}
	if f.life, err = f.records.number(lifeKey); err != nil && !errors.Is(err, ErrDamaged) {
		return err
	}
	forgot := past.lost || past.commit > f.records.committed()
	if forgot && f.life != 0 {
		f.options.Logger.Error("synced writes are missing from this folder: its replicas retire, and will be replaced")
	}
	if forgot || f.life == 0 || f.options.Restored {
		// The new life is safe before the evidence of damage is cut off. Its
		// commit outranks any that the log remembers.
		f.life = rand.Uint64() | 1
		f.records.commit = max(f.records.commit, past.commit)
		var b Batch
		b.Set(lifeKey, binary.BigEndian.AppendUint64(nil, f.life))
		if err := f.records.write(&b); err != nil {
			return err
		}
	}
	f.replay = past.payloads
	return f.log.open(past)
}

// Close finishes the writes under way. The event loop must have stopped.
func (f *Folder) Close() error {
	close(f.stop)
	f.appends.close()
	f.commits.close()
	f.workers.Wait()
	f.records.blobs.open.Purge()
	err := f.log.close(f.records.committed())
	if full := needRoom(f.dir); full != nil {
		// Closing Badger writes a table.
		return fmt.Errorf("the store in %s stays open until this process ends, and has lost nothing: %w", f.dir, full)
	}
	return errors.Join(err, f.records.db.Close())
}

// persist does a write, waiting for room if need be. Any other failure leaves
// the disk in a state that nobody knows, so nothing more is acknowledged.
func (f *Folder) persist(write func() error) bool {
	for {
		err := write()
		if err == nil {
			return true
		}
		if !errors.Is(err, syscall.ENOSPC) {
			f.options.Fail(fmt.Errorf("write to %s: %w; check the disk, then start the peer again", f.dir, err))
			return false
		}
		select {
		case <-f.stop:
			return false
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// writeLog gives all the appends that wait one frame and one sync.
func (f *Folder) writeLog() {
	room := chore{least: 50 * time.Millisecond}
	for jobs := range f.appends.batches {
		for len(jobs) > 0 {
			var parts []Part
			n := 0
			for ; n < len(jobs) && jobs[n].done != nil; n++ {
				parts = append(parts, jobs[n].parts...)
			}
			written := jobs[:n]
			write := func() error { return f.log.write(parts, f.records.committed()) }
			switch {
			case jobs[0].rotate:
				n, write = 1, func() error { return f.log.rotate(f.records.committed()) }
			case jobs[0].trim:
				n, write = 1, f.log.trim
			}
			if !f.persist(write) {
				return
			}
			f.options.Post(func() {
				for _, job := range written {
					job.done()
				}
			})
			_ = room.run(func() error { f.checkRoom(); return nil })
			jobs = jobs[n:]
		}
	}
}

func (f *Folder) writeState() {
	for jobs := range f.commits.batches {
		for i, job := range jobs {
			if job.batch.changes.Len() > 0 && !f.persist(func() error { return f.records.write(job.batch) }) {
				return
			}
			f.options.Post(job.done)
			jobs[i] = commitJob{}
		}
	}
}

// Life implements Disk.
func (f *Folder) Life() uint64 { return f.life }

// Full implements Disk.
func (f *Folder) Full() bool { return f.Room() == 0 }

// Room implements Disk.
func (f *Folder) Room() int64 { return f.room.Load() }

// Replay implements Disk.
func (f *Folder) Replay() (payloads [][]byte) {
	payloads, f.replay = f.replay, nil
	return payloads
}

// Append implements Disk.
func (f *Folder) Append(parts []Part, done func()) { f.appends.push(logJob{parts: parts, done: done}) }

// Rotate implements Disk.
func (f *Folder) Rotate() { f.appends.push(logJob{rotate: true}) }

// Trim implements Disk.
func (f *Folder) Trim() { f.appends.push(logJob{trim: true}) }

// Commit implements Disk.
func (f *Folder) Commit(b *Batch, done func()) { f.commits.push(commitJob{b, done}) }

// Get implements Disk.
func (f *Folder) Get(key string, depth Depth) (Value, error) { return f.records.get(key, depth) }

// View implements Disk.
func (f *Folder) View() View { return f.records.view(true) }

// Background implements Disk.
func (f *Folder) Background(work, done func()) {
	f.workers.Go(func() {
		work()
		f.options.Post(done)
	})
}
