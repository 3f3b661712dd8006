package chart

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSaveKeepsNamesAsText(t *testing.T) {
	series := []Series{{Name: "a<b", X: []float64{1}, Y: []float64{2}}}
	for _, c := range []Chart{{Series: series, LogX: true}, {Series: series, Groups: []string{"put"}}} {
		path := filepath.Join(t.TempDir(), "chart.svg")
		if err := c.Save(path); err != nil {
			t.Fatal(err)
		}
		if svg, _ := os.ReadFile(path); !strings.Contains(string(svg), "a&lt;b") {
			t.Errorf("no legend in %s", svg)
		}
	}
}

func TestCheckPath(t *testing.T) {
	for path, ok := range map[string]bool{"": true, "a.svg": true, "a.PNG": true, "a.txt": false, "nowhere/a.svg": false} {
		if err := CheckPath(path); (err == nil) != ok {
			t.Errorf("%q: %v", path, err)
		}
	}
}
