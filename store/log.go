package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// reserveStep is how far ahead of small frames a segment is filled with zeros.
// A sync that changes no file size needs no journal write, and is much faster.
const reserveStep = 1 << 20

var zeros [reserveStep]byte

// log is the files of the shared log. One goroutine uses it.
type log struct {
	dir            string
	oldest, newest uint64
	file           *os.File
	end, reserved  int64
	buf            []byte
}

func (l *log) path(segment uint64) string {
	return filepath.Join(l.dir, fmt.Sprintf("%016x.log", segment))
}

// history is what a log held at opening.
type history struct {
	payloads [][]byte
	// commit is a commit that the state is known to have synced.
	commit uint64
	// lost says that synced frames are missing.
	lost bool
}

// readLog reads the log up to its first flaw, and changes nothing.
func readLog(dir string) (*log, history, error) {
	l := &log{dir: dir}
	var h history
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, h, err
	}
	sealed := true
	for _, f := range files {
		segment, err := strconv.ParseUint(strings.TrimSuffix(f.Name(), ".log"), 16, 64)
		if err != nil {
			continue
		}
		if l.oldest == 0 {
			l.oldest = segment
		} else if h.lost = h.lost || !sealed || segment != l.newest+1; h.lost {
			break
		}
		data, err := os.ReadFile(l.path(segment))
		if err != nil {
			return nil, h, err
		}
		c := parseSegment(data, segment)
		h.payloads = append(h.payloads, c.payloads...)
		h.commit, h.lost = max(h.commit, c.commit), c.damaged
		l.newest, l.end, sealed = segment, int64(c.end), c.sealed
	}
	h.lost = h.lost || l.oldest == 0
	return l, h, nil
}

// open cuts off all that readLog did not return, and readies the log to append.
func (l *log) open() error {
	if l.oldest == 0 {
		l.oldest = 1
		return l.begin(1)
	}
	files, err := os.ReadDir(l.dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		if path := filepath.Join(l.dir, f.Name()); path > l.path(l.newest) && strings.HasSuffix(path, ".log") {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	if l.file, err = os.OpenFile(l.path(l.newest), os.O_WRONLY, 0); err != nil {
		return err
	}
	l.reserved = l.end
	return errors.Join(l.file.Truncate(l.end), l.file.Sync(), syncDir(l.dir))
}

func (l *log) begin(segment uint64) error {
	f, err := os.OpenFile(l.path(segment), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if l.file != nil {
		_ = l.file.Close() // all of it is synced
	}
	l.file, l.newest, l.end, l.reserved = f, segment, 0, 0
	return syncDir(l.dir)
}

// write appends one frame and syncs it. After a failed write it may be called again.
func (l *log) write(parts [][]byte, commit uint64) error {
	l.buf = appendFrame(l.buf[:0], parts, commit, l.newest, l.end)
	end := l.end + int64(len(l.buf))
	if _, err := l.file.WriteAt(l.buf, l.end); err != nil {
		return err
	}
	if end > l.reserved && len(parts) > 0 && len(l.buf) < reserveStep/16 {
		if _, err := l.file.WriteAt(zeros[:], end); err != nil {
			return err
		}
		l.reserved = end + reserveStep
	}
	if err := syncData(l.file); err != nil {
		return err
	}
	l.end = end
	return nil
}

func (l *log) rotate(commit uint64) error {
	if err := l.write(nil, commit); err != nil {
		return err
	}
	l.buf = nil
	return l.begin(l.newest + 1)
}

// trim removes old segments, oldest first, so that a crash leaves no gap.
func (l *log) trim() error {
	for ; l.oldest < l.newest; l.oldest++ {
		if err := errors.Join(os.Remove(l.path(l.oldest)), syncDir(l.dir)); err != nil {
			return err
		}
	}
	return nil
}

// close seals the log, so that damage to its last frame does not pass for a torn write.
func (l *log) close(commit uint64) error {
	return errors.Join(l.write(nil, commit), l.file.Truncate(l.end), l.file.Close())
}
