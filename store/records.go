package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// Keys of the store's own sort before all of its user's.
const (
	lifeKey   = "\x00life"
	commitKey = "\x00commit"
)

// records is the state: small values in Badger, large ones in files beside it.
// Each commit has a number, which is its Badger timestamp.
type records struct {
	dir   string
	db    *badger.DB
	blobs *blobs
	// These are held for each commit, and for each sweep.
	writing, sweeping sync.Mutex
	// memtable is the number of the newest one whose name is synced.
	memtable int

	mu      sync.Mutex
	commit  uint64
	views   map[uint64]int // open views, by the commit that they read
	deleted int            // keys, since the last compaction of our own
	added   int64          // bytes of values, since the opening
}

// memtable is the size of Badger's. It fails to replay a larger one, such as
// format 1 left after a crash.
const (
	memtable        = 4 << 20
	format1Memtable = 8 << 20
)

func openRecords(dir, logDir string, memtable int64, logger *slog.Logger) (*records, error) {
	if err := tidyAfterCrash(dir); err != nil {
		return nil, err
	}
	blobs, err := openBlobs(filepath.Join(dir, "large"), logDir)
	if err != nil {
		return nil, err
	}
	r := &records{dir: dir, blobs: blobs, views: map[uint64]int{}}
	// The value log stays unused: it hides read errors, and frees room only
	// after compactions that a few large values never cause.
	opts := badger.DefaultOptions(dir).
		WithSyncWrites(true).WithDetectConflicts(false).WithMetricsEnabled(false).
		WithMemTableSize(memtable).WithNumMemtables(2).WithNumCompactors(2).
		WithNumLevelZeroTables(12).WithNumLevelZeroTablesStall(24).
		WithBaseTableSize(2 << 20).WithBaseLevelSize(12 << 20).WithLevelSizeMultiplier(4).
		WithValueThreshold(2 * inlineLimit).WithValueLogFileSize(1 << 20).
		WithCompression(options.None).WithBlockCacheSize(0).
		WithLogger(badgerLog{logger})
	// Most of a busy peer's memory is table builders, each of twice a table's size,
	// rounded up to a power of two. With every table small, and a memtable fitting
	// in that, none grows. With levels close in size, few run at once.
	opts.TableSizeMultiplier = 1
	if r.db, err = badger.OpenManaged(opts); err != nil {
		return nil, asDamage(err, dir)
	}
	if err = r.verify(); err == nil {
		r.commit, err = r.number(commitKey)
	}
	if err == nil {
		r.memtable, err = newestMemtable(dir)
	}
	if err != nil {
		_ = r.db.Close() // the first error is the one to report
		return nil, err
	}
	return r, nil
}

// tidyAfterCrash removes the empty files that Badger cannot open. It syncs the
// others that Badger replays, because later commits build on all that is read.
func tidyAfterCrash(dir string) (err error) {
	files, _ := os.ReadDir(dir) // a new folder has none
	for _, f := range files {
		path := filepath.Join(dir, f.Name())
		info, gone := f.Info()
		switch ext := filepath.Ext(path); {
		case gone != nil || ext != ".mem" && ext != ".vlog":
		case info.Size() == 0:
			err = errors.Join(err, os.Remove(path))
		default:
			err = errors.Join(err, syncFile(path))
		}
	}
	return err
}

// asDamage tells damage from other failures. Badger flattens its errors to text,
// in which the folder's own name must not pass for a sign.
func asDamage(err error, dir string) error {
	quoted := strconv.Quote(dir)
	text := strings.ToLower(strings.NewReplacer(dir, "", quoted[1:len(quoted)-1], "").Replace(err.Error()))
	for _, sign := range []string{"checksum", "corrupt", "bad magic", "file does not exist for table"} {
		if strings.Contains(text, sign) {
			return fmt.Errorf("%w: Badger reports %q", ErrDamaged, sign)
		}
	}
	return err
}

// verify checks every table. Badger's reads take a bad block for a missing one.
func (r *records) verify() (err error) {
	defer damageOnPanic(&err)
	if r.db.VerifyChecksum() != nil {
		return fmt.Errorf("%w: a table fails its checksum", ErrDamaged)
	}
	return nil
}

// damageOnPanic catches Badger indexing by lengths from a damaged block.
func damageOnPanic(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%w: %v", ErrDamagedTable, p)
	}
}

func (r *records) number(key string) (uint64, error) {
	v, err := r.get(key, Whole)
	if len(v.Data) != 8 {
		return 0, err
	}
	return binary.BigEndian.Uint64(v.Data), nil
}

func (r *records) committed() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.commit
}

func valueSum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// In Badger a value is its CRC-32C together with its key, one of these bytes,
// and then the value itself or a pointer to its file.
const (
	inBadger = iota
	inFile
)

// horizon is the oldest commit that anyone may still read.
func (r *records) horizon() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.oldest()
}

func (r *records) oldest() uint64 {
	oldest := r.commit
	for commit := range r.views {
		oldest = min(oldest, commit)
	}
	return oldest
}

func sound(key, data []byte) bool {
	return len(data) >= 5 && binary.LittleEndian.Uint32(data) == valueSum(key, data[4:])
}

// stored returns an item's place and what lies there in Badger.
func stored(item *badger.Item) (place byte, data []byte, err error) {
	if data, err = item.ValueCopy(nil); err != nil {
		return 0, nil, err
	}
	if !sound(item.Key(), data) {
		return 0, nil, ErrDamaged
	}
	return data[4], data[5:], nil
}

// value must be called with the blobs' lock held.
func (r *records) value(item *badger.Item, depth Depth) (Value, error) {
	if depth == KeyOnly {
		return Value{}, nil
	}
	place, data, err := stored(item)
	if err != nil || place == inBadger {
		return Value{data, len(data)}, err
	}
	return r.blobs.read(parsePointer(data), depth)
}

func (r *records) get(key string, depth Depth) (v Value, err error) {
	defer damageOnPanic(&err)
	r.blobs.mu.RLock()
	defer r.blobs.mu.RUnlock()
	txn := r.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	item, err := txn.Get([]byte(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return Value{}, nil
	}
	if err != nil {
		return Value{}, err
	}
	return r.value(item, depth)
}

type view struct {
	*records
	at uint64
}

// view holds the latest commit, or else the oldest that anyone may still read.
func (r *records) view(latest bool) view {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := r.commit
	if !latest {
		at = r.oldest()
	}
	r.views[at]++
	return view{r, at}
}

func (v view) value(item *badger.Item, depth Depth) (Value, error) {
	v.blobs.mu.RLock()
	defer v.blobs.mu.RUnlock()
	return v.records.value(item, depth)
}

func (v view) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.views[v.at]--; v.views[v.at] == 0 {
		delete(v.views, v.at)
	}
}

func (v view) Scan(from, to string, depth Depth, visit func(string, Value) bool) (err error) {
	defer damageOnPanic(&err)
	txn := v.db.NewTransactionAt(v.at, false)
	defer txn.Discard()
	// With all versions shown, the scan ends at its bound. Otherwise Badger would
	// walk every deleted key beyond it in search of a live one.
	it := txn.NewIterator(badger.IteratorOptions{AllVersions: true})
	defer it.Close()
	var key string
	for it.Seek([]byte(from)); it.Valid() && string(it.Item().Key()) < to; it.Next() {
		item := it.Item()
		if string(item.Key()) == key {
			continue
		}
		if key = string(item.Key()); item.IsDeletedOrExpired() {
			continue
		}
		value, err := v.value(item, depth)
		if err != nil || !visit(key, value) {
			return err
		}
	}
	return nil
}

// badgerLog passes on Badger's errors, and keeps its chatter out of the log.
type badgerLog struct{ logger *slog.Logger }

func (l badgerLog) Errorf(format string, args ...any) {
	l.logger.Error("Badger failed", "error", strings.TrimSpace(fmt.Sprintf(format, args...)))
}
func (badgerLog) Warningf(string, ...any) {}
func (badgerLog) Infof(string, ...any)    {}
func (badgerLog) Debugf(string, ...any)   {}
