package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4/table"
	"golang.org/x/sys/unix"

	"github.com/kringle/kringle/internal/namespace"
)

// These tests fail Badger's own system calls, in a process that writes enough for
// a compaction.
const (
	writerDir     = "KRINGLE_TEST_WRITER"
	writerCommits = 300
	keysPerCommit = 100
)

// written returns the keys of a commit. They spread over all tables.
func written(commit int) map[string][]byte {
	values := map[string][]byte{}
	for i := range keysPerCommit {
		key := fmt.Sprintf("k%d-%d", i, commit)
		values[key] = bytes.Repeat([]byte(key), 1900/len(key))
	}
	return values
}

// TestWriter is that process. It prints its life, and then each commit that is done.
func TestWriter(t *testing.T) {
	dir := os.Getenv(writerDir)
	if dir == "" {
		t.Skip("other tests run it")
	}
	b := openBench(t, dir, Options{Reserve: 1, bundleAbove: withoutBundles.bundleAbove})
	fmt.Println("life", b.Life())
	for commit := range writerCommits {
		var batch Batch
		for key, value := range written(commit) {
			batch.Set(key, value)
		}
		b.commit(&batch)
		fmt.Println("done", commit+1)
	}
	eventually(t, "a compaction has ended", func() bool {
		return b.records.db.Levels()[0].NumTables < levelZeroTables || b.records.failure() != nil
	})
	must(t, errors.Join(b.records.failure(), b.Close()))
}

// runWriter runs it under a program, if any, and calls meddle after each commit.
// Then it checks that all that was done is there, and returns how the process ended.
func runWriter(t *testing.T, dir string, under []string, meddle func(pid, done int)) error {
	args := append(under, os.Args[0], "-test.run=^TestWriter$", "-test.timeout=3m")
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), writerDir+"="+dir)
	pipe := sure(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	var life uint64
	done, output := 0, ""
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if _, err := fmt.Sscanf(lines.Text(), "done %d", &done); err == nil {
			meddle(cmd.Process.Pid, done)
		} else if _, err := fmt.Sscanf(lines.Text(), "life %d", &life); err != nil {
			output += lines.Text() + "\n"
		}
	}
	ended := cmd.Wait()
	b := openBench(t, dir, Options{})
	defer b.Close()
	t.Logf("%d commits, then %v; %d states set aside\n%.400s", done, ended, len(b.asides()), output)
	if b.Life() != life || done == 0 {
		t.Fatalf("its life has changed, or it wrote nothing; losses: %v", b.Losses())
	}
	for commit := range done {
		for key, value := range written(commit) {
			b.expect(key, value)
		}
	}
	return ended
}

func TestFailedSystemCallOfBadgerLosesNothing(t *testing.T) {
	if _, err := exec.LookPath("strace"); err != nil || !*thorough {
		t.Skip("needs strace, and -thorough")
	}
	// The first 12 tables are flushed memtables, and most later ones a compaction's.
	flushed, compacted := table.IDToFilename(3), table.IDToFilename(20)
	for _, c := range []struct{ file, fault string }{
		{compacted, "openat:error=EMFILE"}, {compacted, "ftruncate:error=ENOSPC"}, {compacted, "mmap:error=ENOMEM"},
		{compacted, "openat:signal=KILL"}, {flushed, "openat:error=ENOSPC"}, {flushed, "unlinkat:error=EIO"},
		{flushed, "ftruncate:error=EIO"}, {"00003.mem", "openat:error=ENOSPC"}, {"00003.mem", "unlinkat:signal=KILL"},
		{"MANIFEST", "fsync:error=EIO:when=2+3"}, {"MANIFEST", "write:error=ENOSPC:when=2+3"}, {"", "msync:error=EIO:when=20"},
	} {
		t.Run(c.file+" "+c.fault, func(t *testing.T) {
			t.Parallel()
			dir, trace := t.TempDir(), filepath.Join(t.TempDir(), "trace")
			call, _, _ := strings.Cut(c.fault, ":")
			under := []string{"strace", "-f", "-o", trace, "-e", "trace=" + call, "-e", "inject=" + c.fault}
			if !strings.Contains(c.fault, "signal") {
				under = append(under, "--seccomp-bpf") // It is faster, but delivers no signals.
			}
			if c.file != "" {
				under = append(under, "-P", filepath.Join(dir, stateDir, c.file))
			}
			_ = runWriter(t, dir, under, func(int, int) {})
			if text := string(sure(os.ReadFile(trace))); !strings.Contains(text, "INJECTED") && !strings.Contains(text, "SIGKILL") {
				t.Fatal("the fault did not happen")
			}
		})
	}
}

// shortageAt is a commit shortly before the first compaction.
const shortageAt = 240

// briefly returns a meddler that causes a shortage for a while.
func briefly(take func(pid int) (relieve func())) func(pid, done int) {
	return func(pid, done int) {
		if done == shortageAt {
			relieve := take(pid)
			time.Sleep(1500 * time.Millisecond)
			relieve()
		}
	}
}

func TestShortageOfDescriptorsOnlyDelaysWrites(t *testing.T) {
	t.Parallel()
	ended := runWriter(t, t.TempDir(), nil, briefly(func(pid int) func() {
		var usual unix.Rlimit
		must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &usual))
		inUse := len(sure(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))))
		must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(inUse + 4), Max: usual.Max}, nil))
		return func() { must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &usual, nil)) }
	}))
	must(t, ended)
}

func TestShortageOfInodesOnlyDelaysWrites(t *testing.T) {
	t.Parallel()
	if !namespace.Enter(t) {
		return
	}
	disk := t.TempDir()
	must(t, syscall.Mount("", disk, "tmpfs", 0, "size=400m,nr_inodes=400"))
	t.Cleanup(func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	ended := runWriter(t, filepath.Join(disk, "peer"), nil, briefly(func(int) func() {
		hog := filepath.Join(disk, "hog")
		for i := 0; sure(freeSpace(disk)).inodes > 4; i++ {
			must(t, os.MkdirAll(filepath.Join(hog, fmt.Sprint(i)), 0o700))
		}
		return func() { must(t, os.RemoveAll(hog)) }
	}))
	must(t, ended)
}

func TestFreeBlocksAreCountedInFragments(t *testing.T) {
	// These are the sizes that virtiofs reports.
	free := spaceOf(&unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Bavail: 10})
	if free.bytes != 10*4096 || free.inodes < reserveInodes {
		t.Fatalf("%+v are free", free)
	}
}
