package cache_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
)

func folderSize(dir string) (size int64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

func TestTheCacheSurvivesARestartAndDamage(t *testing.T) {
	small, large := noise(1000), noise(2<<20)
	for name, c := range map[string]struct {
		harm    func(path string)
		fetches int64
	}{
		"unharmed":   {func(string) {}, 2},
		"truncated":  {func(path string) { _ = os.Truncate(path, 20) }, 4},
		"bodies cut": {onBodies(func(path string) { _ = os.Truncate(path, 20) }), 4},
		"bodies zeroed": {onBodies(func(path string) {
			if len(must(os.ReadFile(path))) == len(small) {
				_ = os.WriteFile(path, make([]byte, len(small)), 0o600)
			}
		}), 3},
		"bodies removed": {onBodies(func(path string) { _ = os.Remove(path) }), 4},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
				serving(map[string]string{"/small": small, "/large": large}[r.URL.Path], anHour)(rw, r)
			})
			p := w.peers[0]
			for range 2 {
				w.expect(w.get(p.mirror+"/small"), 200, small)
				w.expect(w.get(p.mirror+"/large"), 200, large)
				p.Close()
				for _, path := range must(filepath.Glob(filepath.Join(p.dir, "*"))) {
					c.harm(path)
				}
				w.start(p)
			}
			w.expectFetches(c.fetches)
		})
	}
}

func onBodies(harm func(string)) func(string) {
	return func(path string) {
		if !strings.HasSuffix(path, ".head") {
			harm(path)
		}
	}
}

func TestTheFolderKeepsToItsSizeAndGivesRoomBack(t *testing.T) {
	body := noise(100_000)
	w := newWorld(t, 0, serving(body, anHour))
	var disk atomic.Int64
	disk.Store(1 << 30)
	var dir atomic.Value
	dir.Store("")
	w.config.Size, w.config.Spare = 1<<20, func() int64 { return disk.Load() - folderSize(dir.Load().(string)) }
	w.grow(1)
	p := w.peers[0]
	dir.Store(p.dir)
	for i := range 40 {
		w.expect(w.get(fmt.Sprint(p.mirror, "/", i)), 200, body)
		w.expect(w.get(p.mirror+"/popular"), 200, body)
	}
	w.expectFetches(41)
	eventually(t, "the folder is within its size", func() bool { return folderSize(p.dir) <= 1<<20 })
	if s := p.Stats(); s.Objects != 9 || s.StoredBytes > 1<<20 {
		t.Errorf("holds %+v", s)
	}
	disk.Store(0) // the store needs it all
	eventually(t, "the folder is empty", func() bool { return folderSize(p.dir) == 0 })
	w.expect(w.get(p.mirror+"/popular"), 200, body)
	if s := p.Stats(); s.Objects != 0 || s.StoredBytes != 0 {
		t.Errorf("on a full disk it holds %+v", s)
	}
}

func TestOnlyAPopularLargeObjectGoesToMemory(t *testing.T) {
	body := noise(2 << 20)
	w := newWorld(t, 1, serving(body, anHour))
	for range 10 {
		w.expect(w.get(w.peers[0].mirror+"/a"), 200, body)
	}
	if s := w.peers[0].Stats(); s.DiskHits != 8 || s.MemoryHits != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestCopiesAreEvictedBeforeAHomesObjects(t *testing.T) {
	w := newWorld(t, 0, serving(noise(4096), anHour))
	w.config.Size = 20 * 8192
	w.grow(2)
	p := w.peers[0]
	fetch := func(prefix string, n int) {
		for i := range n {
			w.get(fmt.Sprint(p.mirror, prefix, i))
		}
	}
	w.makeHome(p)
	fetch("/own", 15)
	w.makeHome(w.peers[1])
	fetch("/copy", 30)
	w.makeHome(p)
	fetch("/own", 15)
	w.expectFetches(45)
}

func TestObjectsLargerThanTheCachePassThrough(t *testing.T) {
	body := noise(3 << 20)
	for _, headers := range [][]string{{anHour}, {anHour, lengthOf(body)}} {
		g := make(gate)
		w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
			setHeaders(rw, headers...)
			_, _ = io.WriteString(rw, body[:1000])
			rw.(http.Flusher).Flush()
			g.wait(r)
			_, _ = io.WriteString(rw, body[1000:])
		})
		w.config.Size = 1 << 20
		w.grow(2)
		var started atomic.Int64
		inParallel(4, func(i int) {
			start, rest := w.open(w.peers[i%2].mirror+"/a", 1000)
			defer rest.Close()
			if started.Add(1) == 4 {
				close(g)
			}
			if end, err := io.ReadAll(rest); err != nil || string(start)+string(end) != body {
				t.Errorf("%v: got %d bytes and %v", headers, len(end), err)
			}
		})
		for _, p := range w.peers {
			eventually(t, "nothing is left", func() bool { return folderSize(p.dir) == 0 && p.Stats().StoredBytes == 0 })
		}
	}
}

func TestAnEndlessBodyEndsWithItsLastReader(t *testing.T) {
	var ended atomic.Bool
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		defer ended.Store(true)
		for i := 0; i < 10_000_000 && r.Context().Err() == nil; i++ {
			_, _ = io.WriteString(rw, "tick\n")
			rw.(http.Flusher).Flush()
		}
	})
	w.makeHome(w.peers[1])
	_, rest := w.open(w.peers[0].mirror+"/feed", 100)
	rest.Close()
	eventually(t, "the origin is let go", ended.Load)
}

// KRINGLE_HUGE=1 makes the object 4 GiB.
func TestALargeObjectStreamsInBoundedMemory(t *testing.T) {
	size := int64(96 << 20)
	if os.Getenv("KRINGLE_HUGE") != "" {
		size = 4 << 30
	}
	chunk := []byte(noise(1 << 20))
	w := newWorld(t, 2, func(rw http.ResponseWriter, _ *http.Request) {
		setHeaders(rw, anHour, fmt.Sprint("Content-Length: ", size))
		for range size >> 20 {
			_, _ = rw.Write(chunk)
		}
	})
	w.makeHome(w.peers[1])
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 2 {
		_, body := w.open(w.peers[0].mirror+"/a", 0)
		if n, err := io.Copy(io.Discard, body); n != size || err != nil {
			t.Errorf("got %d bytes and %v", n, err)
		}
		body.Close()
	}
	runtime.ReadMemStats(&after)
	allocated := int64(after.TotalAlloc - before.TotalAlloc)
	if t.Logf("allocated %d MiB in all", allocated>>20); allocated > size/4 {
		t.Error("that is too much")
	}
	w.expectFetches(1)
}
