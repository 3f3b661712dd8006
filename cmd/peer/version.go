package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// version is set by the linker in a release. Other builds ask the Go tool.
var version string

type buildInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() buildInfo {
	b := buildInfo{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(version, info.Main.Version)
	}
	return b
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "print this program's version", Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			b := thisBuild()
			return report(c, b, func(w io.Writer) {
				fmt.Fprintf(w, "peer %s, %s, %s\n", b.Version, b.Go, b.Platform)
			})
		},
	}
}
