package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// understood returns what a command makes of its one flag, or what it says against it.
func understood(t *testing.T, flag cli.Flag, args ...string) string {
	var out strings.Builder
	app := newApp([]*cli.Command{{Name: "up", Flags: withVariables([]cli.Flag{flag}), Action: func(c *cli.Context) error {
		_, err := fmt.Fprint(&out, c.String("x"))
		return err
	}}})
	app.ErrWriter = &out
	if code := runApp(t.Context(), app, append([]string{"up"}, args...)); code != exitDone && code != exitUsage {
		t.Fatalf("exit code %d", code)
	}
	return out.String()
}

func TestValuesWorkAsPeopleTypeThemOrAreRefusedWithTheCause(t *testing.T) {
	kinds := map[string]func() cli.Flag{
		"switch":   func() cli.Flag { return boolFlag("x", "") },
		"int":      func() cli.Flag { return &cli.IntFlag{Name: "x"} },
		"uint":     func() cli.Flag { return &cli.Uint64Flag{Name: "x"} },
		"float":    func() cli.Flag { return &cli.Float64Flag{Name: "x"} },
		"duration": func() cli.Flag { return &cli.DurationFlag{Name: "x"} },
		"span":     func() cli.Flag { return spanFlag("x", "", 0) },
	}
	for _, c := range []struct{ kind, text, want, refusal string }{
		{"switch", "Yes\r", "true", ""}, {"switch", "ON", "true", ""}, {"switch", "off", "false", ""},
		{"switch", "maybe", "", "neither on nor off"},
		{"int", " 3\r", "3", ""}, {"int", "010", "10", ""}, {"int", "0x10", "16", ""},
		{"int", "1,000", "", "digits alone"}, {"int", "99999999999999999999", "", "too large"}, {"uint", "-1", "", "from 0 up"},
		{"float", "10%", "0.1", ""}, {"float", "0.25\r", "0.25", ""}, {"float", "0,1", "", "with a point"}, {"float", "NaN", "", "not a number"},
		{"duration", "10MS\r", "10ms", ""}, {"duration", "1d", "24h0m0s", ""}, {"duration", "0", "0s", ""}, {"duration", "10", "", "with a unit"},
		{"span", "90s\r", "1m30s", ""}, {"span", "1M", "", "minutes or months"},
	} {
		t.Setenv("PEER_X", "nonsense that the typed flag overrides")
		typed := understood(t, kinds[c.kind](), "--x="+c.text)
		t.Setenv("PEER_X", c.text)
		for source, got := range map[string]string{"--x": typed, "$PEER_X": understood(t, kinds[c.kind]())} {
			refused := strings.Contains(got, source+": ") && strings.Contains(got, c.refusal)
			if c.refusal == "" && got != c.want || c.refusal != "" && !refused {
				t.Errorf("%s %q as %s: %s", c.kind, c.text, source, got)
			}
		}
	}
	t.Setenv("PEER_X", "\"a b\"\r")
	if got := understood(t, &cli.StringFlag{Name: "x"}); got != "a b" {
		t.Errorf("quoted text from an env file: %q", got)
	}
}

func TestAmbiguousSizesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"1.5GB\r": "1500000000", "20 gib": "21474836480", "0": "0", "90B": "90", "10737418240": "10737418240",
		"1,5GB": "comma", "90": "no unit", "0.5": "no unit", "much": "not a size", "-1GB": "not a size",
	} {
		size, err := parseCapacity(text)
		if err == nil && fmt.Sprint(size) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q is %d: %v", text, size, err)
		}
	}
}

func TestRememberedSizeKeepsItsMeaning(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, settingsFile), []byte(`{"flags":{"cache-size":["1,500MB"]}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := loadSettings(dir)
	if err != nil {
		t.Fatal(err)
	}
	if size, err := parseCapacity(s.Flags["cache-size"][0]); size != 1_500_000_000 {
		t.Fatalf("it is %d: %v", size, err)
	}
}
