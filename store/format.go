package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// Format is the version of the data folder's layout.
const Format = 3

// CheckFormat refuses, without touching it, a folder that a later release
// wrote. It marks a folder that has no format yet.
func CheckFormat(dir string) error {
	_, err := readFormat(dir)
	return err
}

func markFormat(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return WriteFile(filepath.Join(dir, "format"), fmt.Appendf(nil, "%d\n", Format))
}

func readFormat(dir string) (int, error) {
	path := filepath.Join(dir, "format")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Format, markFormat(dir)
	}
	if err != nil {
		return 0, err
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || found < 1 {
		return 0, fmt.Errorf("%s does not hold a format number: check that this is a peer's data folder", path)
	}
	if found > Format {
		return 0, fmt.Errorf("%s has data format %d, and this release reads up to %d: run a newer release on it", dir, found, Format)
	}
	return found, nil
}

// WriteFile replaces a private file so that a crash leaves the old or the new.
func WriteFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncFile(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder, and journals the names by itself
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
