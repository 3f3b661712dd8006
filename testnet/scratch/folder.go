package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"

	"github.com/kringle/kringle/internal/access"
)

// controlDir marks a testnet's folder, and leads to the process that runs it.
const controlDir = "testnet-control"

// IsFolder reports whether dir is, or was, the folder of a testnet.
func IsFolder(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, controlDir))
	return !errors.Is(err, fs.ErrNotExist)
}

// All that a testnet makes in its folder, besides controlDir.
var (
	testnetData = regexp.MustCompile(`^(\d+|` + access.URLFile + `|` + access.TokenFile + `)$`)
	testnetFile = regexp.MustCompile(testnetData.String() + `|^\d+\.log$`)
)

func matches(dir string, pattern *regexp.Regexp) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if pattern.MatchString(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func removeMatches(dir string, pattern *regexp.Regexp) error {
	names, err := matches(dir, pattern)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}

// claim locks dir and clears it of an earlier testnet. It deletes nothing
// in a folder that never was a testnet's.
func claim(dir string) (release func(), err error) {
	old, err := matches(dir, testnetFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	control := filepath.Join(dir, controlDir)
	if len(old) > 0 && !IsFolder(dir) {
		return nil, fmt.Errorf("%s holds %q, which a testnet would replace; name an empty folder with --data", dir, old[0])
	}
	if err := os.MkdirAll(control, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(control, "lock"))
	if ok, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("a testnet is running in %s; stop it, or name another folder with --data", dir)
	}
	if err := removeMatches(dir, testnetFile); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return func() {
		// The logs stay until the next testnet.
		_ = removeMatches(dir, testnetData)
		_ = os.Remove(filepath.Join(control, access.URLFile))
		_ = lock.Unlock()
	}, nil
}
