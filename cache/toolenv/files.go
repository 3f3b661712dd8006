package toolenv

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func (b *builder) check(err error) {
	if b.err == nil && err != nil {
		b.err = fmt.Errorf("writing the tools' settings: %w", err)
	}
}

// write replaces a file at once, as another job may be reading it, and returns its path.
func (b *builder) write(name, content string) string {
	path := filepath.Join(b.dir, filepath.FromSlash(name))
	b.check(os.MkdirAll(filepath.Dir(path), 0o700))
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	b.check(err)
	if err != nil {
		return path
	}
	_, err = file.WriteString(content)
	b.check(errors.Join(err, file.Chmod(0o700), file.Close(), os.Rename(file.Name(), path)))
	return path
}

// originalFile remembers, in each folder of ours, what the user's own setting was.
const originalFile = ".kringle-original"

// original returns the user's own value for a variable that names a path, also
// when an earlier run has set it to one of ours.
func (b *builder) original(folder, now, fallback string) string {
	value := cmp.Or(now, fallback)
	for _, dir := range []string{now, filepath.Dir(now)} {
		if remembered, err := os.ReadFile(filepath.Join(dir, originalFile)); err == nil && now != "" {
			value = string(remembered)
			break
		}
	}
	if value != "" {
		value, _ = filepath.Abs(value) // fails only without a working folder
	}
	b.write(folder+"/"+originalFile, value)
	return value
}

// overlay makes a folder of ours that links to all in the user's, but for the
// names that we write ourselves. It returns its path.
func (b *builder) overlay(folder, theirs string, except ...string) string {
	ours := filepath.Join(b.dir, filepath.FromSlash(folder))
	b.check(os.MkdirAll(ours, 0o700))
	entries, _ := os.ReadDir(theirs) // the tool may never have run
	for _, entry := range entries {
		if slices.Contains(except, entry.Name()) {
			continue
		}
		target, link := filepath.Join(theirs, entry.Name()), filepath.Join(ours, entry.Name())
		if before, err := os.Readlink(link); err == nil && before != target {
			b.check(os.Remove(link))
		}
		if err := os.Symlink(target, link); !errors.Is(err, fs.ErrExist) {
			b.check(err)
		}
	}
	return ours
}

func inHome(name string) string {
	home, _ := os.UserHomeDir() // without one, the tool has no files there either
	return filepath.Join(home, name)
}

// program returns the path of a program that is not one of our wrappers, or "".
func program(name string) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		_, notOurs := os.Stat(filepath.Join(dir, originalFile))
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && notOurs != nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

// Quote makes text one word for a POSIX shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
