//go:build unix

package job

import (
	"context"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	Supervise()
	os.Exit(m.Run())
}

// script returns a command, and the output that it shares with its children. That
// ends only when all of them have.
func script(t *testing.T, text string) (cmd *exec.Cmd, output, ours *os.File) {
	output, ours, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { output.Close(); ours.Close() })
	if err := output.SetReadDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	cmd = exec.Command("sh", "-c", text)
	cmd.Stdout = ours
	return cmd, output, ours
}

func TestRunEndsTheWholeJob(t *testing.T) {
	for name, c := range map[string]struct {
		script    string
		ask, must bool
		code      int
	}{
		"by itself":   {script: "sleep 60 & echo; exit 3", code: 3},
		"when asked":  {script: "trap 'exit 7' TERM; sleep 60 & echo; wait", ask: true, code: 7},
		"when killed": {script: "trap '' TERM; sleep 60 & echo; wait", must: true, code: 128 + 9},
	} {
		t.Run(name, func(t *testing.T) {
			cmd, output, ours := script(t, c.script)
			started, tell := context.WithCancel(t.Context())
			go func() { _, _ = output.Read(make([]byte, 1)); tell() }()
			when := map[bool]context.Context{false: t.Context(), true: started}
			if code, err := Run(when[c.ask], when[c.must], cmd, 10*time.Millisecond); err != nil || code != c.code {
				t.Fatalf("exit code %d, want %d: %v", code, c.code, err)
			}
			ours.Close()
			if _, err := io.ReadAll(output); err != nil {
				t.Fatalf("a child lives on: %v", err)
			}
		})
	}
}
