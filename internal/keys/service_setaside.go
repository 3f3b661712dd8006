package keys

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	exportSuffix = ".kringle"
	// A waiting file has the form of an export, with manifests for values. It lists
	// the big values that can be saved once another lost peer returns their chunks.
	waitingSuffix = ".waiting"
)

// SetAside saves what a superseded replica holds: its chunks go back to the ring,
// and its keys to an export file in the peer's folder. Then the replica may go.
func (s *Service) SetAside(name string, records func(wire.Table) Records) error {
	s.settingAside.Lock()
	defer s.settingAside.Unlock()
	restored, err := s.task(s.ctx).RestoreChunks(records(wire.Chunks))
	if err != nil {
		return err
	}
	if restored > 0 {
		s.cfg.Logger.Warn("an arc was recovered without this peer, which has given back parts of large values", "chunks", restored)
	}
	base := filepath.Join(s.cfg.Dir, setAsideFolder, filepath.Base(name))
	if err := s.saveKeys(base+exportSuffix, base+waitingSuffix, records(wire.Users)); err != nil {
		return err
	}
	s.saveWaiting()
	return nil
}

// saveKeys writes the keys that are whole to one file, and the others to another.
func (s *Service) saveKeys(exportPath, waitingPath string, records Records) error {
	var incomplete []wire.Item
	err := s.withSpool(func(f *os.File) (err error) {
		var totals kv.Totals
		totals, incomplete, err = s.task(s.ctx).SetAside(sparing{f, s.cfg}, records)
		if err != nil || totals.Keys == 0 {
			return err
		}
		if err := install(f, exportPath); err != nil {
			return err
		}
		s.cfg.Logger.Warn("an arc was recovered without this peer, so its copy is set aside; `peer import` brings back the keys that are missing",
			"file", exportPath, "keys", totals.Keys, "large_values_incomplete", len(incomplete))
		return nil
	})
	if err != nil {
		return err
	}
	if len(incomplete) == 0 {
		return os.RemoveAll(waitingPath)
	}
	return s.withSpool(func(f *os.File) error {
		w, now := newFileWriter(f), time.Now()
		for i := range incomplete {
			if err := w.addInline(&incomplete[i], now); err != nil {
				return err
			}
		}
		if err := w.finish(); err != nil {
			return err
		}
		return install(f, waitingPath)
	})
}

// saveWaiting sets aside the big values that have become whole. The caller holds
// settingAside.
func (s *Service) saveWaiting() {
	dir := filepath.Join(s.cfg.Dir, setAsideFolder)
	entries, _ := os.ReadDir(dir) // Most peers have no such folder.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		base, waiting := strings.CutSuffix(path, waitingSuffix)
		if !waiting {
			continue
		}
		if err := s.saveKeys(fmt.Sprintf("%s-%d%s", base, time.Now().UnixNano(), exportSuffix), path, readWaiting(path)); err != nil {
			s.cfg.Logger.Warn("cannot check on the large values that wait for their chunks", "file", path, "err", err)
		}
	}
}

func readWaiting(path string) Records {
	return func(yield func(wire.Item, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(wire.Item{}, err)
			return
		}
		defer f.Close()
		more := true
		err = readFile(f, func(r record, value io.Reader) (err error) {
			item := wire.Item{Key: r.key, Manifest: true}
			if r.expires != 0 {
				item.TTL = time.Until(time.UnixMilli(r.expires))
			}
			item.Value, err = io.ReadAll(value)
			if err == nil && more && (r.expires == 0 || item.TTL > 0) {
				more = yield(item, nil)
			}
			return err
		})
		if err != nil && more {
			yield(wire.Item{}, err)
		}
	}
}

// install gives a spooled file its name, in a way that outlasts a crash.
func install(f *os.File, path string) error {
	dir := filepath.Dir(path)
	if err := errors.Join(f.Sync(), f.Close(), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return errors.Join(syncFolder(dir), syncFolder(filepath.Dir(dir)))
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Folders cannot be synced there.
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
