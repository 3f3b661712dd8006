package keys

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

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
		totals, err = s.task(ctx).Load(f, o)
		return err
	})
	return totals, err
}
