package keys

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// silentService is a Service whose ring never answers, and which tells of each
// operation that it starts.
func silentService(t *testing.T, full bool, started func(wire.Op)) *Service {
	return NewService(Config{
		Do:   func(op wire.Op, _ func(wire.Result)) { started(op) },
		Full: func() bool { return full }, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler),
	})
}

func TestImportSparesAFullDisk(t *testing.T) {
	s := silentService(t, true, func(wire.Op) { t.Error("a key was written") })
	_, err := s.Import(t.Context(), bytes.NewReader(fixture(t)), kv.ImportOptions{})
	wantError(t, err, kv.ErrDiskFull, "free some")
}

func TestCancellingLeavesOnlyASentWriteUnknown(t *testing.T) {
	for size, want := range map[int]error{kv.MaxInline: kv.ErrUnknown, kv.MaxInline + 1: kv.ErrUnavailable} {
		ctx, cancel := context.WithCancel(t.Context())
		s := silentService(t, false, func(wire.Op) { cancel() })
		_, err := s.Write(ctx, kv.Op{Key: "k"}, bytes.NewReader(make([]byte, size)), kv.UnknownSize)
		wantError(t, err, want, "canceled")
		if n := s.transfers.used.Load(); n != 0 {
			t.Fatalf("%d transfers are left", n)
		}
	}
}

func TestValueIsSetAsideOnceAnotherPeerReturnsItsChunk(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) { m.put(task, "k", noise(500)) })
	chunk := m.lose(m.thirdChunkOf("k"))
	manifest := m.lose(allButChunks)
	s := silentService(t, false, nil)
	s.cfg.Do = func(op wire.Op, done func(wire.Result)) { done(m.apply(op)) }
	files := func(suffix string) []string {
		paths, err := filepath.Glob(filepath.Join(s.cfg.Dir, setAsideFolder, "*"+suffix))
		m.must(err)
		return paths
	}
	m.must(s.SetAside("first", manifest))
	if len(files(exportSuffix)) != 0 || len(files(waitingSuffix)) != 1 {
		t.Fatalf("with a chunk missing, the files are %q", files(""))
	}
	m.must(s.SetAside("second", chunk))
	if len(files(exportSuffix)) != 1 || len(files(waitingSuffix)) != 0 {
		t.Fatalf("with all chunks, the files are %q", files(""))
	}
	file, err := os.ReadFile(files(exportSuffix)[0])
	if err != nil || !bytes.Contains(file, noise(500)) {
		t.Fatalf("the file lacks the value: %v", err)
	}
}
