package keys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"runtime"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// The folders of a Service, within the peer's.
const (
	spoolFolder    = "spool"
	setAsideFolder = "set-aside"
)

func (s *Service) clearSpool() {
	if err := os.RemoveAll(filepath.Join(s.cfg.Dir, spoolFolder)); err != nil {
		s.cfg.Logger.Warn("cannot remove the files of unfinished imports", "err", err)
	}
}

// withSpool gives use a new file, which is gone afterwards unless it was renamed.
func (s *Service) withSpool(use func(*os.File) error) error {
	dir := filepath.Join(s.cfg.Dir, spoolFolder)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	return use(f)
}

// sparing writes a file, but never into the room that the store needs.
type sparing struct {
	file io.Writer
	cfg  Config
}

func (w sparing) Write(p []byte) (int, error) {
	if w.cfg.Full() {
		return 0, fmt.Errorf("%w: there is no room for a copy of the file in %s; free some, or use another peer", kv.ErrDiskFull, w.cfg.Dir)
	}
	return w.file.Write(p)
}

// Import implements kv.Store. It keeps the file in the peer's folder between
// checking it and storing its keys.
func (s *Service) Import(ctx context.Context, r io.Reader, o kv.ImportOptions) (totals kv.Totals, err error) {
	err = s.withSpool(func(f *os.File) error {
		if _, err := Verify(io.TeeReader(r, sparing{f, s.cfg})); err != nil {
			return err
		}
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return err
		}
		totals, err = s.task(ctx).Load(f, o)
		return err
	})
	return totals, err
}

// SetAside saves the records of a superseded replica as an export file in the
// peer's folder. The file is on disk when it returns.
func (s *Service) SetAside(name string, records iter.Seq2[wire.Item, error]) error {
	dir := filepath.Join(s.cfg.Dir, setAsideFolder)
	path := filepath.Join(dir, filepath.Base(name)+".kringle")
	return s.withSpool(func(f *os.File) error {
		totals, err := s.task(s.ctx).SetAside(sparing{f, s.cfg}, records)
		if err != nil || totals == (kv.Totals{}) {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close(), os.MkdirAll(dir, 0o700)); err != nil {
			return err
		}
		if err := os.Rename(f.Name(), path); err != nil {
			return err
		}
		s.cfg.Logger.Warn("an arc was recovered without this peer, so its copy is set aside; `peer import` brings back the keys that are missing",
			"file", path, "keys", totals.Keys, "big_values_gone", totals.Skipped)
		return errors.Join(syncFolder(dir), syncFolder(s.cfg.Dir))
	})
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
