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
	{"guid", "kv", "internal/namespace", "internal/budget", "internal/release", "internal/wait"},
	{"leafset", "routing", "ring", "internal/codec"},
	{"proc"},
	{"pastry", "pubsub"},
	{"store"},
	{"internal/wire", "internal/statefile", "internal/access", "internal/job", "internal/lock", "internal/tokens", "internal/feed", "internal/tally"},
	{"internal/overlay"},
	{"internal/arc", "internal/scribe", "internal/apps", "internal/keys"},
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
var stateMachines = []string{"leafset", "routing", "internal/overlay", "internal/arc", "internal/core", "internal/apps", "internal/scribe"}

func within(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(p string) bool { return path == p || strings.HasPrefix(path, p+"/") })
}

func layer(path string) int {
	return slices.IndexFunc(layers, func(line []string) bool { return within(path, line) })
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
			if within(from, stateMachines) && slices.Contains([]string{"net", "os", "sync", "context", "crypto/rand"}, path) {
				t.Errorf("the state machine %s imports %s", from, path)
			}
		}
	}
}

func TestEmbeddersLinkNoCoordinationAlgorithm(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "./dht").Output()
	if err != nil {
		t.Fatal(err)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if strings.HasPrefix(path, module+"coord/") && path != module+"coord/run" {
			t.Errorf("dht links %s", path)
		}
	}
}
