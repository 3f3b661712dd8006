package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

// startWith returns what a peer in dir would make of these flags.
func startWith(t *testing.T, dir, flags string) (seen string) {
	t.Helper()
	kept := withVariables([]cli.Flag{
		&cli.StringFlag{Name: "one", Value: "default"}, &cli.StringSliceFlag{Name: "many"}, boolFlag("on", ""),
	})
	app := newApp([]*cli.Command{{Name: "up", Flags: kept, Action: func(c *cli.Context) error {
		s, err := loadSettings(dir)
		if err == nil {
			err = s.merge(c, kept)
		}
		if err != nil {
			return err
		}
		seen = fmt.Sprintf("%s %q %t", c.String("one"), c.StringSlice("many"), c.Bool("on"))
		return s.save(dir)
	}}})
	app.ErrWriter = t.Output()
	if code := runApp(t.Context(), app, strings.Fields("up "+flags)); code != exitDone {
		t.Fatalf("exit code %d", code)
	}
	return seen
}

func TestSettingsAreRememberedReplacedAndForgotten(t *testing.T) {
	dir := t.TempDir()
	for _, step := range [][2]string{
		{"", `default [] false`},
		{"--one a --many b,c --many d --on", `a ["b,c" "d"] true`},
		{"", `a ["b,c" "d"] true`},
		{"--many e --on=false", `a ["e"] false`},
		{"--one off --many off", `default [] false`},
		{"", `default [] false`},
	} {
		if got := startWith(t, dir, step[0]); got != step[1] {
			t.Fatalf("after %q: %s, want %s", step[0], got, step[1])
		}
	}
	t.Setenv("PEER_MANY", "x, y z")
	if got := startWith(t, dir, ""); got != `default ["x" "y" "z"] false` {
		t.Errorf("from a variable: %s", got)
	}
	if got := startWith(t, dir, "--many w"); got != `default ["w"] false` {
		t.Errorf("a flag over a variable: %s", got)
	}
}
