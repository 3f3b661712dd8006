package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/urfave/cli/v2"
)

// program returns what the user types to run this program again.
func program() string {
	self, err := os.Executable()
	onPath, _ := exec.LookPath("peer")
	switch {
	case err != nil || sameFile(self, onPath):
		return "peer"
	case strings.Contains(self, "go-build") && exists(filepath.Join("cmd", "peer", "main.go")):
		return "go run ./cmd/peer"
	}
	return shellWord(os.Args[0])
}

func sameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}

// commandFor returns a line to paste that has the --data that this command had.
func commandFor(c *cli.Context, words string) string {
	if dir, err := dataDir(c); err == nil && c.String("data") != "" {
		words += " --data " + shellWord(dir)
	}
	return program() + " " + words
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes s, if it must, so that pasting it runs nothing.
func shellWord(s string) string {
	switch {
	case plainWord.MatchString(strings.ReplaceAll(s, string(filepath.Separator), "/")):
		return s
	case runtime.GOOS == "windows":
		return `"` + s + `"`
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
