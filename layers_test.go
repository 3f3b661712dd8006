package kringle

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/kringle/kringle/"

// A package imports only from its own line and the lines above. An entry stands
// for its subfolders too.
var layers = [][]string{
	{"guid", "kv", "internal/namespace", "internal/budget", "internal/frame"},
	{"leafset", "routing", "ring", "internal/codec"},
	{"proc"},
	{"store"},
	{"internal/wire", "internal/statefile", "internal/access", "internal/job", "internal/tally"},
	{"internal/overlay"},
	{"internal/arc", "internal/keys", "internal/scribe"},
	{"internal/core", "coord"},
	{"internal/trust", "internal/loop", "internal/p2p"},
	{"dht"},
	{"cache"},
	{"internal/rpc", "client", "server"},
	{"testnet", "internal/simring"},
	{"bench"},
	{"cmd/peer"},
}

// State machines get the time, chance and the network only from package proc.
var stateMachines = []string{"leafset", "routing", "internal/overlay", "internal/arc", "internal/core"}

func layer(path string) int {
	return slices.IndexFunc(layers, func(line []string) bool {
		return slices.ContainsFunc(line, func(p string) bool { return path == p || strings.HasPrefix(path, p+"/") })
	})
}

func TestImportsGoOnlyDownward(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		from, ours := strings.CutPrefix(fields[0], module)
		if ours && layer(from) < 0 {
			t.Errorf("%s has no layer", from)
		}
		for _, path := range fields[1:] {
			if to, ours := strings.CutPrefix(path, module); ours && layer(to) > layer(from) {
				t.Errorf("%s imports %s, which is built on it", from, to)
			}
			if slices.Contains(stateMachines, from) && slices.Contains([]string{"net", "os", "sync", "context", "crypto/rand"}, path) {
				t.Errorf("the state machine %s imports %s", from, path)
			}
		}
	}
}
