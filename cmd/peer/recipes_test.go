package main

import (
	"os"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// recipe HEADING FILE... saves the shell blocks under a heading of docs/keys.md, one in each file.
func recipe(ts *testscript.TestScript, _ bool, args []string) {
	doc, err := os.ReadFile("../../docs/keys.md")
	ts.Check(err)
	_, section, _ := strings.Cut(strings.ReplaceAll(string(doc), "\r\n", "\n"), "\n### "+args[0]+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	blocks, files := shellBlock.FindAllStringSubmatch(section, -1), args[1:]
	if len(blocks) != len(files) {
		ts.Fatalf("%q has %d shell blocks, not %d", args[0], len(blocks), len(files))
	}
	for i, block := range blocks {
		ts.Check(os.WriteFile(ts.MkAbs(files[i]), []byte(block[1]), 0o600))
	}
}
