package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/kv"
)

// withProgress is the least size that is worth a progress bar.
const withProgress = 8 << 20

// readFrom passes use a file, or standard input for "" and "-", and its size if
// that is known. It shows progress.
func readFrom(c *cli.Context, path string, use func(r io.Reader, size int64) error) error {
	r, size := c.App.Reader, int64(kv.UnknownSize)
	if path != "" && path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		switch {
		case err != nil:
			return err
		case info.IsDir():
			return fmt.Errorf("%s is a folder; name a file", path)
		case info.Mode().IsRegular() && info.Size() >= withProgress:
			// Small files may lie about their size, as those in /proc do.
			size = info.Size()
		}
		r = f
	} else if isTerminal(r) {
		notef(c, "Reading standard input; end it with Ctrl-D.")
	}
	if size == kv.UnknownSize {
		pipe := interruptible(c.Context, r)
		defer pipe.Close()
		r = pipe
	}
	meter := &meter{c: c, label: "sending", total: size}
	defer meter.finish()
	return use(io.TeeReader(r, meter), size)
}

// interruptible lets Ctrl-C end the wait for a terminal or a silent pipe.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		// Ctrl-C also ends the program that feeds the pipe, which is no end of input.
		in.CloseWithError(errors.Join(err, ctx.Err()))
	}()
	return out
}

// writeTo passes fill a file, or standard output for "" and "-". A file changes
// only once all of it is on disk. A new one gets mode, less the umask.
func writeTo(c *cli.Context, path string, mode os.FileMode, size int64, fill func(w io.Writer) error) error {
	meter := &meter{c: c, label: "receiving", total: size}
	defer meter.finish()
	if path == "" || path == "-" {
		if isTerminal(c.App.Writer) {
			return fill(c.App.Writer)
		}
		return fill(io.MultiWriter(c.App.Writer, meter))
	}
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		// A device or a pipe must not be replaced.
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(io.MultiWriter(f, meter)), f.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path, mode = target, old.Mode().Perm()
	}
	part := filepath.Join(filepath.Dir(path), fmt.Sprintf(".peer-%s.part", rand.Text()[:8]))
	f, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(part)
	if err = fill(io.MultiWriter(f, meter)); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(part, path)
}

// meter counts bytes, and starts a bar once they are many.
type meter struct {
	c           *cli.Context
	label       string
	mu          sync.Mutex
	total, seen int64
	bar         *progressbar.ProgressBar
}

func (m *meter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seen += int64(len(p)); m.seen >= withProgress {
		if m.bar == nil {
			m.bar = progress(m.c, m.label, m.total, true)
		}
		_ = m.bar.Set64(m.seen)
	}
	return len(p), nil
}

func (m *meter) finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bar != nil {
		_ = m.bar.Finish()
	}
}
