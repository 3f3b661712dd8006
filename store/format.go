package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
)

// Format is the version of the data folder's layout.
const Format = 3

// CheckFormat refuses, without touching it, a folder that a later release
// wrote. It marks a folder that has no format yet.
func CheckFormat(dir string) error {
	_, err := readFormat(system{}, dir)
	return err
}

func markFormat(fsys fileSystem, dir string) error {
	return replaceFile(fsys, filepath.Join(dir, "format"), fmt.Appendf(nil, "%d\n", Format))
}

// makeFolder starts a data folder. Its own name is synced too, if its parent may be read.
func makeFolder(fsys fileSystem, dir string) error {
	if err := fsys.MkdirAll(dir); err != nil {
		return err
	}
	if err := fsys.SyncDir(filepath.Join(dir, "..")); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return markFormat(fsys, dir)
}

func readFormat(fsys fileSystem, dir string) (int, error) {
	path := filepath.Join(dir, "format")
	text, err := fsys.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Format, makeFolder(fsys, dir)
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
