package store

import "sync"

// fileBytes sums the sizes of large values and bundles by the file that has them.
type fileBytes map[fileID]int64

// add counts a value as Badger holds it, if that points into a file.
func (f fileBytes) add(stored []byte, sign int64) {
	if p, ok := pointerIn(stored); ok {
		f[p.file] += sign * int64(p.size)
	} else if b, ok := bundleIn(stored); ok {
		f[b.file] += sign * int64(b.size)
	}
}

// liveBytes knows how much of each file the latest commit points to, so that a sweep
// need not read the state. A start counts it, and each commit keeps it exact.
type liveBytes struct {
	mu    sync.Mutex
	files map[fileID]liveFile
}

type liveFile struct {
	bytes int64
	// changed is the last commit that added or dropped a pointer.
	changed uint64
}

// change must come before readers can see the commit.
func (l *liveBytes) change(by fileBytes, commit uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.files == nil {
		l.files = map[fileID]liveFile{}
	}
	for id, bytes := range by {
		l.files[id] = liveFile{l.files[id].bytes + bytes, commit}
	}
}

func (l *liveBytes) of(id fileID) (bytes int64, changed uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.files[id].bytes, l.files[id].changed
}

func (l *liveBytes) forget(id fileID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.files, id)
}
