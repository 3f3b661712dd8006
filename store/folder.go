package store

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// Options are the settings of a Folder. Only Post is required.
type Options struct {
	// Post runs f on the event loop. It must not block.
	Post func(f func())
	// Fail is told why the folder cannot go on, on any goroutine, and must not block.
	// The peer should stop. If the reason is ErrDamaged, the next Open repairs what
	// it can. By default the reason is logged.
	Fail   func(error)
	Logger *slog.Logger
	// Restored says that the folder is a backup, which starts a new Life.
	Restored bool
	// Reserve is the free room below which the disk counts as full.
	Reserve uint64

	// bundleAbove lets tests have bundles in a small state, or none in a large one.
	bundleAbove int64
}

// Folder is the Disk in a data folder: log/ and state/.
type Folder struct {
	dir     string
	fs      fileSystem
	options Options
	lock    *flock.Flock
	life    uint64
	replay  [][]byte
	log     *log
	records *records
	gauge   gauge
	waiter  waiter

	appends    queue[logJob]
	commits    queue[commitJob]
	stop       chan struct{}
	upkeepDone chan struct{}

	logWriter, stateWriter, workers sync.WaitGroup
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

// Close finishes the writes under way. The event loop must have stopped.
func (f *Folder) Close() error {
	close(f.stop)
	f.commits.close()
	f.stateWriter.Wait()
	f.appends.close()
	f.logWriter.Wait()
	f.workers.Wait()
	f.gauge.count(0)
	shortage := f.awaitUpkeep()
	f.records.blobs.open.Purge()
	var err error
	if shortage == nil {
		err = f.records.noteLogEnd()
	}
	err = errors.Join(err, f.log.close(f.records.committed()))
	if shortage != nil {
		return fmt.Errorf("the store in %s stays open until this process ends, and has lost nothing: %w", f.dir, shortage)
	}
	return errors.Join(err, f.records.close(), f.lock.Unlock())
}

// awaitUpkeep fails if there is no room to end a compaction, or for the table that
// Badger writes when it is closed.
func (f *Folder) awaitUpkeep() error {
	for {
		select {
		case <-f.upkeepDone:
			return needRoom(f.dir)
		case <-time.After(time.Second):
			if err := needRoom(f.dir); err != nil {
				return err
			}
		}
	}
}

func (f *Folder) damaged(reason error) {
	f.options.Fail(fmt.Errorf("the state in %s: %w; start the peer again, and it repairs that", f.dir, reason))
}

// succeeded judges a write. A failed one leaves the disk in a state that nobody
// knows, so nothing more is acknowledged.
func (f *Folder) succeeded(err error) bool {
	if f.records.failure() != nil {
		return false
	}
	if err != nil && !errors.Is(err, errStopped) {
		f.options.Fail(fmt.Errorf("write to %s: %w; check the disk, then start the peer again", f.dir, err))
	}
	return err == nil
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
			write := func() error { return f.log.append(parts, f.records.committed()) }
			switch {
			case jobs[0].rotate:
				n, write = 1, func() error { return f.log.rotate(f.records.committed()) }
			case jobs[0].trim:
				n, write = 1, f.log.trim
			}
			if !f.succeeded(f.waiter.retry(write)) {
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
			if len(job.batch.pairs) > 0 && !f.succeeded(f.records.write(job.batch)) {
				return
			}
			// A commit is done once a frame of the log has its number. Otherwise damage
			// to the last commit would pass for a torn write.
			f.Append(nil, job.done)
			jobs[i] = commitJob{}
		}
	}
}

// Life implements Disk.
func (f *Folder) Life() uint64 { return f.life }

// Full implements Disk.
func (f *Folder) Full() bool { return f.Room() == 0 }

// Room implements Disk.
func (f *Folder) Room() int64 { return f.gauge.room.Load() }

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
