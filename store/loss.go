package store

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// lossFile is the report in a state that was set aside.
const lossFile = "loss.json"

// Loss tells of a damaged state of which not all could be saved.
type Loss struct {
	Time time.Time `json:"time"`
	// Folder is where the damaged state lies, untouched.
	Folder string `json:"folder"`
	// Saved is how many records went into the new state, and Expected how many there
	// should have been, or -1 if that is not known. A key takes one record or a few.
	Saved    int64 `json:"saved"`
	Expected int64 `json:"expected"`
	// Unreadable names each damaged file, and what is wrong with it.
	Unreadable []string `json:"unreadable"`
}

func (l Loss) String() string {
	saved := fmt.Sprintf("%d of its %d records were saved", l.Saved, l.Expected)
	if l.Expected < 0 {
		saved = fmt.Sprintf("%d records were saved, of an unknown number", l.Saved)
	}
	return fmt.Sprintf("At %s this peer found its state damaged (%s). %s. In its own copies, keys may be missing, older, "+
		"or back after their removal, so they no longer vote. The damaged state is kept in %s; remove that when the ring is whole again.",
		l.Time.Format(time.RFC3339), strings.Join(l.Unreadable, "; "), saved, l.Folder)
}

func lossOf(saved *inspection, logged uint64) Loss {
	l := Loss{Time: time.Now().UTC(), Saved: int64(saved.index.count), Expected: -1, Unreadable: describe(saved.flaws)}
	switch {
	case saved.index.commit < logged:
		l.Unreadable = append(l.Unreadable, "its latest writes are missing")
	case saved.promised != nil:
		l.Expected = int64(saved.promised.count)
	}
	if len(l.Unreadable) == 0 {
		l.Unreadable = []string{"its records do not add up to their digest"}
	}
	return l
}

// describe lists the first few flaws.
func describe(flaws map[string]string) (lines []string) {
	const most = 20
	for i, name := range slices.Sorted(maps.Keys(flaws)) {
		if i == most {
			return append(lines, fmt.Sprintf("%d more files", len(flaws)-most))
		}
		lines = append(lines, name+": "+flaws[name])
	}
	return lines
}

func (l Loss) save(fsys fileSystem, dir string) error {
	text, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(fsys, filepath.Join(dir, lossFile), append(text, '\n'))
}

// Losses returns what damage has cost this folder, oldest first. Each report lasts
// until its Folder is removed. It reads the disk, so it is not for the event loop.
func (f *Folder) Losses() (losses []Loss) {
	folders, _ := f.fs.ReadDir(f.dir) // Without them there is nothing to tell.
	for _, folder := range folders {
		if !strings.HasPrefix(folder.Name(), stateDir+asideSuffix) {
			continue
		}
		var l Loss
		dir := filepath.Join(f.dir, folder.Name())
		text, err := f.fs.ReadFile(filepath.Join(dir, lossFile))
		if err == nil && json.Unmarshal(text, &l) == nil {
			l.Folder = dir
			losses = append(losses, l)
		}
	}
	return losses
}
