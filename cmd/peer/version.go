package main

import (
	"fmt"
	"io"
	"runtime"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/internal/release"
)

type buildInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() buildInfo {
	return buildInfo{Version: release.Version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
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
