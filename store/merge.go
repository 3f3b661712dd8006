package store

import (
	"container/heap"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// merger reads Badger's files without Badger, and changes none.
type merger struct {
	fs  fileSystem
	dir string
	// flaws says what is wrong with each damaged file, by its name.
	flaws map[string]string
	// waiting is the tables that are not yet open, and open what is being read.
	waiting []*run
	open    runs
	// keys is those that it visits.
	keys keyRange
}

// run is the sorted entries of one file.
type run struct {
	name    string
	size    int
	entries []entry
	table   *tableReader
}

type runs []*run

func (h runs) Len() int           { return len(h) }
func (h runs) Less(i, j int) bool { return h[i].entries[0].compare(h[j].entries[0]) < 0 }
func (h runs) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)        { *h = append(*h, r.(*run)) }

func (h *runs) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func newMerger(fsys fileSystem, dir string) *merger {
	return &merger{fs: fsys, dir: dir, flaws: map[string]string{}}
}

func (m *merger) addMemtable(name string, pastFlaws bool) error {
	data, err := m.fs.ReadFile(filepath.Join(m.dir, name))
	if isUnreadable(err) {
		m.flaws[name] = err.Error()
	} else if err != nil {
		return err
	}
	if !memtableHeaderSound(data) {
		m.flaws[name] = "its header is damaged"
	}
	entries := memtableEntries(data, pastFlaws)
	if pastFlaws && len(entries) > len(memtableEntries(data, false)) {
		m.flaws[name] = "a write in it is damaged or unfinished"
	}
	if len(entries) > 0 {
		heap.Push(&m.open, &run{entries: entries})
	}
	return nil
}

// addTable notes a table's first key. It is opened again when that key's turn comes,
// so that few are open at once.
func (m *merger) addTable(name string) error {
	info, err := os.Stat(filepath.Join(m.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		m.flaws[name] = "it is missing"
		return nil
	}
	if err != nil {
		return err
	}
	r := &run{name: name, size: int(info.Size())}
	if err := m.openTable(r, 0); err != nil {
		return err
	}
	if len(r.entries) > 0 {
		r.entries = []entry{r.entries[0].clone()}
		m.waiting = append(m.waiting, r)
	}
	m.closeTable(r)
	return nil
}

func (m *merger) openTable(r *run, ahead int) error {
	f, err := m.fs.OpenFile(filepath.Join(m.dir, r.name), os.O_RDONLY)
	if err != nil {
		return err
	}
	r.table = newTableReader(f, r.size)
	r.table.narrow(m.keys)
	r.entries = r.table.next(ahead)
	return nil
}

func (m *merger) closeTable(r *run) {
	switch t := r.table; {
	case t == nil:
		return
	case t.noIndex:
		m.flaws[r.name] = "its end is lost or damaged"
	case t.badBlocks > 0:
		m.flaws[r.name] = fmt.Sprintf("%d of its blocks cannot be read whole", t.badBlocks)
	}
	_ = r.table.file.Close() // It was only read.
	r.table = nil
}

const readAhead = 128 << 10

// each visits all entries in order, until visit fails. Their bytes last until it returns.
func (m *merger) each(visit func(entry) error) error {
	defer func() {
		for _, r := range m.open {
			m.closeTable(r)
		}
	}()
	m.sortWaiting()
	for {
		if err := m.openDue(); err != nil || len(m.open) == 0 {
			return err
		}
		r := m.open[0]
		if e := r.entries[0]; !m.keys.startsAfter(e.key) && !m.keys.endsBefore(e.key) {
			if err := visit(e); err != nil {
				return err
			}
		}
		r.entries = r.entries[1:]
		if len(r.entries) == 0 && r.table != nil {
			r.entries = r.table.next(readAhead)
		}
		if len(r.entries) > 0 {
			heap.Fix(&m.open, 0)
		} else {
			m.closeTable(r)
			heap.Pop(&m.open)
		}
	}
}

func (m *merger) sortWaiting() {
	slices.SortFunc(m.waiting, func(a, b *run) int { return a.entries[0].compare(b.entries[0]) })
}

// openDue opens the tables whose turn has come.
func (m *merger) openDue() error {
	for len(m.waiting) > 0 && (len(m.open) == 0 || m.waiting[0].entries[0].compare(m.open[0].entries[0]) <= 0) {
		r := m.waiting[0]
		m.waiting[0], m.waiting = nil, m.waiting[1:]
		if err := m.openTable(r, readAhead); err != nil {
			return err
		}
		if len(r.entries) > 0 {
			heap.Push(&m.open, r)
		} else {
			m.closeTable(r)
		}
	}
	return nil
}
