package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBenchPrintsOneObjectForEachRing(t *testing.T) {
	for line, keys := range map[string]string{
		"bench hops --nodes 3,1 --paper":                                      "nodes lookups mean max warm_mean misrouted",
		"bench churn --nodes 20,30 --duration 5s":                             "lookups lost misrouted",
		"bench churn --nodes 6 --replicas 3,5 --median-life 1d --duration 5s": "served keys_stopped keys_lost idle_messages_per_second",
		"bench repair --nodes 2 --nodes 20":                                   "lost misrouted repair_calls_per_failed_peer",
	} {
		plot := filepath.Join(t.TempDir(), "plot.svg")
		code, stdout, stderr := runLine(t, append(strings.Fields(line), "--lookups", "50", "--json", "--plot", plot)...)
		lines := strings.Split(strings.TrimSpace(stdout), "\n")
		if code != exitDone || len(lines) != 2 {
			t.Fatalf("%s: exit %d\n%s%s", line, code, stdout, stderr)
		}
		var result map[string]any
		if err := json.Unmarshal([]byte(lines[1]), &result); err != nil {
			t.Fatal(err)
		}
		for key := range strings.FieldsSeq(keys) {
			if result[key] == nil {
				t.Errorf("%s: no %q in %s", line, key, lines[1])
			}
		}
		if svg, _ := os.ReadFile(plot); !strings.Contains(string(svg), "<svg") {
			t.Errorf("%s drew no plot", line)
		}
	}
}

func TestBenchRefusesBadFlagsBeforeItRuns(t *testing.T) {
	for line, want := range map[string]string{
		"bench hops --nodes 100,000":              "commas only between",
		"bench hops --nodes 100000 --plot a.txt":  ".svg or .png",
		"bench hops --nodes 100000 --real":        "up to 200",
		"bench hops --lookups 0":                  "--lookups",
		"bench churn --median-life 42":            "such as 42s",
		"bench churn --replicas 0":                "--replicas",
		"bench churn --replace-after 5s":          "add --replicas",
		"bench churn --replicas 3 --nodes 100000": "up to",
		"bench repair --nodes 5000 --percent 100": "1 to 99",
	} {
		if code, _, stderr := runLine(t, strings.Fields(line)...); code != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, %q; want %q", line, code, stderr, want)
		}
	}
}
