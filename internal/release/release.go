// Package release names the version of Kringle in the running program.
package release

import (
	"cmp"
	"runtime/debug"
)

// version is set by the linker where the Go tool cannot know it, as in a container build.
var version string

// Version returns the version of this module, also in a program that embeds it.
func Version() string {
	found := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/kringle/kringle" {
				found = module.Version
			}
		}
	}
	return cmp.Or(version, found, "unknown")
}
