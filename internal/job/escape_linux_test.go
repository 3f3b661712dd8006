package job

import (
	"context"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Each of these prints a line from outside the job's process group, and runs on.
var escapes = map[string]string{
	"own group":   `timeout 60 sh -c 'trap "" TERM; echo; sleep 60'; true`,
	"own session": `setsid sh -c 'trap "" TERM; echo; sleep 60' & wait`,
	"double fork": `(setsid sh -c 'trap "" TERM; echo; sleep 60' &); sleep 60`,
	"forks on":    `setsid sh -c 'trap "" TERM; echo; hop() { [ $1 = 5000 ] || hop $(($1+1)) & }; hop 0'; sleep 60`,
}

func TestNoProcessEscapes(t *testing.T) {
	endings := map[string]func(*job){
		"killed":            (*job).kill,
		"caller killed":     func(j *job) { j.tether.Close(); j.guardInput.Close() },
		"supervisor killed": func(j *job) { _ = j.supervisor.Process.Kill() },
	}
	for escape, text := range escapes {
		for ending, end := range endings {
			t.Run(escape+"/"+ending, func(t *testing.T) {
				cmd, output, ours := script(t, text)
				j, err := start(cmd)
				if err != nil {
					t.Fatal(err)
				}
				ours.Close()
				if _, err := output.Read(make([]byte, 1)); err != nil {
					t.Fatal(err)
				}
				end(j)
				_ = cmd.Wait()
				if ending == "caller killed" {
					defer j.close()
				} else if err := j.close(); err != nil {
					t.Error(err)
				}
				if _, err := io.ReadAll(output); err != nil {
					t.Fatalf("a process lives on: %v", err)
				}
			})
		}
	}
}

func TestProcessOutsideTheGroupIsAskedToStop(t *testing.T) {
	cmd, output, _ := script(t, `trap : TERM; setsid sh -c 'trap "exit 7" TERM; echo; while :; do sleep 0.01; done'; exit $?`)
	started, tell := context.WithCancel(t.Context())
	go func() { _, _ = output.Read(make([]byte, 1)); tell() }()
	if code, err := Run(t.Context(), started, cmd, 20*time.Second); code != 7 || err != nil {
		t.Fatalf("exit code %d: %v", code, err)
	}
}

func TestFailedStartIsAnError(t *testing.T) {
	_, err := Run(t.Context(), t.Context(), exec.Command(t.TempDir()), time.Second)
	if err == nil || !strings.Contains(err.Error(), "permission denied") {
		t.Fatal(err)
	}
}
