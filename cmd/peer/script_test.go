package main

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain lets scripts run this test binary as "peer".
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"peer": main}) }

// TestScripts runs the scripts in testdata, with each command a real process.
func TestScripts(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the scripts stop peers with signals")
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true, Deadline: time.Now().Add(5 * time.Minute),
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
			env.Setenv("PEER_LISTEN", "127.0.0.1:0")
			env.Setenv("PEER_API", "127.0.0.1:0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "eventually": eventually, "capture": capture, "random": randomFile, "occupy": occupy, "recipe": recipe,
		},
	})
}

// exits CODE COMMAND... wants exactly that exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// eventually REGEXP COMMAND... repeats the command until its output matches, or
// with ! until it succeeds and does not.
func eventually(ts *testscript.TestScript, neg bool, args []string) {
	want := regexp.MustCompile(args[0])
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		err := ts.Exec(args[1], args[2:]...)
		if matched := want.MatchString(ts.ReadFile("stdout") + ts.ReadFile("stderr")); matched != neg && (matched || err == nil) {
			return
		}
	}
	ts.Fatalf("it never happened")
}

// capture NAME FILE REGEXP sets a variable to the match's last group.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
	if match == nil {
		ts.Fatalf("no match for %s", args[2])
	}
	ts.Setenv(args[0], match[len(match)-1])
}

// random FILE SIZE writes seeded bytes.
func randomFile(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.ParseInt(args[1], 10, 64)
	ts.Check(err)
	data, _ := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{1}), size))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o600))
}

// occupy NAME holds a loopback port, and sets a variable to its address.
func occupy(ts *testscript.TestScript, _ bool, args []string) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { ln.Close() })
	ts.Setenv(args[0], ln.Addr().String())
}
