package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kringle/kringle/kv"
)

// runLine runs a command in this process, on a folder in which no peer runs.
func runLine(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	t.Setenv("PEER_DATA", t.TempDir())
	t.Setenv("PEER_ENDPOINT", "")
	var out, errs bytes.Buffer
	code = run(t.Context(), args, strings.NewReader(""), &out, &errs)
	return code, out.String(), errs.String()
}

func TestFlagsGoBeforeArguments(t *testing.T) {
	for typed, want := range map[string]string{
		"put k v --ttl 1s --json":        "put --ttl=1s --json -- k v",
		"--data D get k -o F":            "get --data=D -o=F -- k",
		"--data get get get":             "get --data=get -- get",
		"get h":                          "get -- h",
		"get help":                       "get -- help",
		"put k -5":                       "put -- k -5",
		"put k -":                        "put -- k -",
		"put --json -- --help --":        "put --json -- --help --",
		"put k --file --json":            "put --file=--json -- k",
		"testnet --data D kill 3 --json": "testnet kill --data=D --json -- 3",
		"help put":                       "put --help",
		"get k -h":                       "get --help",
		"--version":                      "version --",
	} {
		l, err := parseLine(newApp(commands()).Commands, strings.Fields(typed))
		if got := strings.Join(l.ordered()[1:], " "); got != want || err != nil {
			t.Errorf("%q became %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestWrongUsageExitsWith2AndSaysWhy(t *testing.T) {
	for typed, want := range map[string]string{
		"statsu":                             `did you mean "status"`,
		"testnet kil 3":                      `did you mean "kill"`,
		"get":                                "KEY is missing",
		"get a b":                            `too many: "b"`,
		"get k --stael":                      `did you mean "--stale"`,
		"put k -x":                           `put "--" before`,
		"put k v --ttl":                      "needs a value",
		"put k v --ttl 30":                   "with a unit",
		"put k v --file f":                   "not both",
		"put k v --if-version 1 --if-absent": "not both",
		"put k v --if-version=":              "not a version",
		"get k --data=":                      "--data is empty",
		"watch":                              "a key has 1 to",
		"evict 1/2":                          "not a peer's ID",
		"up --join=":                         "--join is empty",
		"up --api 7421":                      "not HOST:PORT",
		"up --replicas 0":                    "at least 1",
		"up --log-level loud":                "debug, info",
		"testnet -n 0":                       "1 to 200",
		"get k --endpoint 127.0.0.1:1":       "PEER_TOKEN",
	} {
		t.Setenv("PEER_TOKEN", "")
		if code, stdout, stderr := runLine(t, strings.Fields(typed)...); code != exitUsage || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%q: exit %d, stdout %q, stderr %q; want %q", typed, code, stdout, stderr, want)
		}
	}
}

func TestExitCodes(t *testing.T) {
	for err, want := range map[error]int{
		kv.ErrNotFound: 3, kv.ErrCondition: 4, kv.ErrUnavailable: 5, kv.ErrUnknown: 6, kv.ErrDiskFull: 1, exitStatus(42): 42,
		errors.Join(kv.ErrUnavailable, kv.ErrUnknown): 6,
	} {
		if got := explain(new(bytes.Buffer), "peer", fmt.Errorf("because: %w", err)); got != want {
			t.Errorf("%v: exit %d, want %d", err, got, want)
		}
	}
	if code, _, stderr := runLine(t, "get", "k"); code != exitUnavailable || !strings.Contains(stderr, `start one with "peer up"`) {
		t.Errorf("with no peer: exit %d, %q", code, stderr)
	}
}

func TestCompletion(t *testing.T) {
	for typed, want := range map[string]string{
		"loca":           "locate",
		"testnet k":      "kill",
		"--data D ex":    "export",
		"put k --if":     "--if-version --if-absent",
		"put k --file ":  "",
		"remove -- k ":   "",
		"remove -- k --": "",
	} {
		code, stdout, stderr := runLine(t, append([]string{completeWord}, strings.Split(typed, " ")...)...)
		if code != 0 || stderr != "" || !slices.Equal(strings.Fields(stdout), strings.Fields(want)) {
			t.Errorf("%q: exit %d, %q, %q; want %q", typed, code, stdout, stderr, want)
		}
	}
}

func TestUsersTextCannotDriveATerminalOrAShell(t *testing.T) {
	for text, want := range map[string]string{
		"plain ünï/code": "plain ünï/code", "a\nb": `"a\nb"`, "\x1b[2J": `"\x1b[2J"`, "\xff": `"\xff"`, `"a\nb"`: `"\"a\\nb\""`,
	} {
		if got := printable(text); got != want {
			t.Errorf("printable(%q) = %s", text, got)
		}
	}
	if got := harmless("a\x1b[2J\rb\n"); strings.ContainsAny(got, "\x1b\r") {
		t.Errorf("harmless left %q", got)
	}
	if got := shellWord("a $(b)"); got == "a $(b)" {
		t.Errorf("shellWord left %s bare", got)
	}
}
