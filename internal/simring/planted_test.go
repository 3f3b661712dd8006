package simring_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var planted = flag.Bool("planted", false, "build the store with planted bugs, and see the fault search catch each")

type edit struct{ file, old, new string }

var plantedBugs = map[string][]edit{
	"answering before the sync": {{"journal.go", "if !r.unsynced {", "if true {"}},
	"reading without confirming leadership": {{"serve.go", "l.reads = append(l.reads, q)",
		"if l.current { l.read(q) } else { l.reads = append(l.reads, q) }"}},
	"serving from a stale descriptor": {
		{"learn.go", "	h.remove(r)\n", "	if proof.Arc == r.arc() && h.ownID(proof) == 0 { r.stop(); r.retired = true; return }\n	h.remove(r)\n"},
		{"serve.go", "r != nil && q.Op.Stale &&", "r != nil && (q.Op.Stale || r.retired && r.life == h.life) &&"},
	},
}

func TestSearchCatchesPlantedBugs(t *testing.T) {
	for name, edits := range plantedBugs {
		t.Run(name, func(t *testing.T) {
			dir, replace := t.TempDir(), map[string]string{}
			for _, e := range edits {
				path, err := filepath.Abs("../../internal/arc/" + e.file)
				must(t, err)
				source, err := os.ReadFile(path)
				if must(t, err); strings.Count(string(source), e.old) != 1 {
					t.Fatalf("%s no longer has one %q", e.file, e.old)
				}
				replace[path] = filepath.Join(dir, e.file)
				must(t, os.WriteFile(replace[path], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600))
			}
			if !*planted {
				t.Skip("give -planted to build and search")
			}
			overlay, err := json.Marshal(map[string]any{"Replace": replace})
			must(t, err)
			must(t, os.WriteFile(dir+"/overlay.json", overlay, 0o600))
			out, _ := exec.Command("go", "test", "-overlay", dir+"/overlay.json", "-run", "^TestFaultSearch$", ".",
				"-seeds", "2000", "-until", "not linearizable").CombinedOutput()
			reports := regexp.MustCompile(`(?m)^ *search_test.go:\d+: `).Split(string(out), -1)
			for _, report := range reports {
				if strings.Contains(report, "not linearizable") {
					t.Log("caught by", report[:strings.Index(report, " (")])
					return
				}
			}
			t.Fatalf("not caught:\n%.2000s", out)
		})
	}
}
