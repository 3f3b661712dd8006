package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runCoord(t *testing.T, line string, more ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	args := append(strings.Fields("coord "+line), more...)
	return run(t.Context(), args, strings.NewReader(""), &out, &errs), out.String(), errs.String()
}

func TestCoordCommands(t *testing.T) {
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{"list", 0, "chang-roberts"},
		{"run bully --ids 3,7,5 --initiator 3 --crash 7@0 --trace", 0, "3 → 7  election round=1  (never arrives)"},
		{"run franklin --synchronizer gamma --seed 4", 0, "as in lock-step"},
		{"run flood-max --topology Grid --nodes 9", 0, "4 = 4"},
		{"run byzantine --nodes 3 --traitors 1", 1, "FAILED  validity"},
		{"run snapshot --naive", 1, "in flight"},
		{"run bully --delay 10", 2, "with a unit"},
		{"run bully --drift 10%", 0, "leader"},
		{"run bully --diagram never.png", 2, "end it in .svg"},
		{"run consensus --nodes 4 --crash lowest@0", 1, "is bivalent"},
		{"run consensus --nodes 4 --crash lowest@3", 1, "no longer bivalent: 2 decided 19"},
		{"run bullly", 2, "choose one of bully"},
		{"run bully --nodes 0", 2, "at least 1"},
		{"run bully --crash 7", 2, "ID@STEP"},
		{"run bully --nodes 200 --diagram never.svg", 1, "use fewer nodes"},
	} {
		if code, stdout, stderr := runCoord(t, c.line); code != c.code || !strings.Contains(stdout+stderr, c.want) {
			t.Errorf("%s: exit %d, want %d and %q in\n%s%s", c.line, code, c.code, c.want, stdout, stderr)
		}
	}
}

func TestCoordJSONAndDiagram(t *testing.T) {
	file := filepath.Join(t.TempDir(), "run.svg")
	code, stdout, stderr := runCoord(t, "run chang-roberts --nodes 6 --ids worst --json --diagram", file)
	var got struct {
		OK       bool
		Leader   string
		Rounds   int
		Messages map[string]int
		Trace    []any
	}
	err := json.Unmarshal([]byte(stdout), &got)
	if err != nil || code != 0 || !got.OK || got.Leader != "6" || got.Rounds < 12 || got.Messages["election"] != 21 || got.Trace != nil {
		t.Errorf("exit %d, %v:\n%s%s", code, err, stdout, stderr)
	}
	if svg, err := os.ReadFile(file); err != nil || !strings.Contains(string(svg), "election (21)") {
		t.Errorf("the diagram lacks the messages: %v", err)
	}
}
