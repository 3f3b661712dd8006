package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// log is the files of the shared log. One goroutine uses it.
type log struct {
	blobs *blobs
	// segments are the numbers of its files, oldest first.
	segments []uint64
	newest   *segmentWriter
	buffers  buffers
	// commit is the last that a frame has named since the opening.
	commit uint64
	// end follows the last append that is synced. Other goroutines read it.
	end atomic.Pointer[position]
}

// position is a place in the log.
type position struct{ segment, offset uint64 }

func (p position) before(other position) bool {
	return p.segment < other.segment || p.segment == other.segment && p.offset < other.offset
}

func segmentPath(dir string, segment uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%016x.log", segment))
}

// history is what a log held at opening.
type history struct {
	payloads [][]byte
	// commit is a commit that the state is known to have synced.
	commit uint64
	// lost says that synced frames are missing.
	lost bool
	// last is the last segment that was read, and kept its bytes up to the last frame.
	last uint64
	kept []byte
}

func (h history) end() position { return position{h.last, uint64(len(h.kept))} }

// readLog reads the log up to its first flaw, and changes nothing.
func readLog(b *blobs) (*log, history, error) {
	l := &log{blobs: b}
	var h history
	files, err := b.fs.ReadDir(b.logDir)
	if err != nil {
		return nil, h, err
	}
	var previous contents
	for i, f := range files {
		segment, err := strconv.ParseUint(strings.TrimSuffix(f.Name(), ".log"), 16, 64)
		if err != nil || !strings.HasSuffix(f.Name(), ".log") {
			continue
		}
		l.segments = append(l.segments, segment)
		b.noteUse(segment, 0) // Only a sweep can tell.
		if h.lost || segment <= b.trimmed {
			continue
		}
		// What is read counts as synced from here on, though a crash may have come first.
		data, err := b.fs.ReadFile(segmentPath(b.logDir, segment))
		if isUnreadable(err) {
			h.lost = true
			continue
		}
		if err = errors.Join(err, syncFile(b.fs, segmentPath(b.logDir, segment))); err != nil {
			return nil, h, err
		}
		if h.last != 0 && (!previous.sealed || segment != h.last+1) {
			// A rotation makes the next file first, so a crash can leave that empty.
			h.lost = len(data) > 0 || segment != h.last+1 || i < len(files)-1
			continue
		}
		previous = parseSegment(data, segment)
		h.payloads = append(h.payloads, previous.payloads...)
		h.commit, h.lost = max(h.commit, previous.commit), previous.damaged
		h.last, h.kept = segment, data[:previous.end]
	}
	h.lost = h.lost || h.last == 0 || previous.continued
	return l, h, nil
}

// open cuts off all that readLog did not return, and readies the log to append.
func (l *log) open(h history) (err error) {
	dir := l.blobs.logDir
	if l.buffers, err = newBuffers(); err != nil {
		return err
	}
	if h.lost {
		// Values beyond the damage may be sound, so the old segments stay as they are,
		// and what could be read starts a new log. A gap keeps the two apart.
		fresh := slices.Max(append([]uint64{l.blobs.trimmed}, l.segments...)) + 2
		if l.newest, err = openSegment(l.blobs.fs, dir, fresh, nil); err != nil {
			return err
		}
		l.segments = append(l.segments, fresh)
		var parts []Part
		for _, p := range h.payloads {
			parts = append(parts, Part{Data: p})
		}
		if err := l.write(parts, h.commit); err != nil {
			return err
		}
		return l.trim()
	}
	if n := len(l.segments) - 1; l.segments[n] > h.last {
		if err := l.blobs.fs.Remove(segmentPath(dir, l.segments[n])); err != nil {
			return err
		}
		l.segments = l.segments[:n]
	}
	l.newest, err = openSegment(l.blobs.fs, dir, h.last, h.kept)
	return err
}

// append writes a frame, unless that would say nothing new.
func (l *log) append(parts []Part, commit uint64) error {
	if len(parts) == 0 && commit == l.commit {
		return nil
	}
	if err := l.write(parts, commit); err != nil {
		return err
	}
	l.commit = commit
	if len(parts) > 0 {
		l.end.Store(&position{l.newest.number, uint64(l.newest.end)})
	}
	return nil
}

func (l *log) write(parts []Part, commit uint64) error {
	return l.newest.write(l.buffers, parts, commit)
}

// rotate seals the newest segment with word that another follows, so that the
// loss of that one does not pass for a clean stop.
func (l *log) rotate(commit uint64) error {
	next, err := openSegment(l.blobs.fs, l.blobs.logDir, l.newest.number+1, nil)
	if err != nil {
		return err
	}
	if err := l.write(nil, commit|continuedBit); err != nil {
		return errors.Join(err, next.release())
	}
	old := l.newest
	l.newest, l.segments = next, append(l.segments, next.number)
	return old.release()
}

// trim gives up old segments, oldest first, so that a crash leaves no gap.
func (l *log) trim() error {
	for ; len(l.segments) > 1; l.segments = l.segments[1:] {
		if err := l.blobs.takeOver(l.segments[0]); err != nil {
			return err
		}
	}
	return nil
}

// close seals the log, so that damage to its last frame does not pass for a torn write.
func (l *log) close(commit uint64) error {
	return errors.Join(l.write(nil, commit), l.newest.release(), l.buffers.free())
}
