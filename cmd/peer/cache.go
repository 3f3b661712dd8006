package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/api"
)

func cacheCommands() []*cli.Command {
	return []*cli.Command{{Name: "cache", Usage: "look at the web cache, or purge it", Subcommands: []*cli.Command{
		{Name: "stats", Usage: "show hits by tier and the downloads saved, ring-wide", Flags: clientFlags(), Action: cacheStats},
		{
			Name: "purge", Usage: "remove a URL from every member's cache", ArgsUsage: "[URL]",
			Flags: clientFlags(boolFlag("all", "remove everything")), Action: cachePurge,
		},
	}}}
}

func callCache(c *cli.Context, method, path string, in, out any) error {
	cl, err := connect(c)
	if err != nil {
		return err
	}
	defer cl.Close()
	return cl.Call(c.Context, method, "/v1/cache/"+path, in, out)
}

func cacheStats(c *cli.Context) error {
	var s cache.RingStats
	if err := callCache(c, http.MethodGet, "stats", nil, &s); err != nil {
		return err
	}
	if len(s.Unreached) > 0 {
		notef(c, "These figures are incomplete: no answer from %s.", unreachedPeers(s.Unreached))
	}
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	return report(c, s, func(w io.Writer) {
		fmt.Fprintf(w, "Hit ratio\t%.1f%% of %s\n", 100*s.HitRatio(), counted(s.Hits()+s.Misses, "request"))
		fmt.Fprintf(w, "Saved\t%s not downloaded again; %s came from origins\n\n", size(s.SavedBytes), size(s.OriginBytes))
		fmt.Fprintln(w, "PEER\tMEMORY HITS\tDISK HITS\tPEER HITS\tMISSES\tBYPASSES\tERRORS\tSAVED\tOBJECTS\tSTORED")
		row := func(name string, s cache.Stats) {
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\t%d\t%s of %s\n", name, s.MemoryHits, s.DiskHits, s.PeerHits,
				s.Misses, s.Bypasses, s.Errors, size(s.SavedBytes), s.Objects, size(s.StoredBytes), size(s.Capacity))
		}
		for _, peer := range s.Peers {
			row(peer.ID.Short(), peer.Stats)
		}
		row("members", s.Stats)
	})
}

func cachePurge(c *cli.Context) error {
	order := api.Purge{URL: c.Args().First(), All: c.Bool("all")}
	if order.All == (order.URL != "") {
		return usageErrorf("give either a URL or --all")
	}
	var purged cache.Purged
	if err := callCache(c, http.MethodPost, "purge", order, &purged); err != nil {
		return err
	}
	err := report(c, purged, func(w io.Writer) {
		fmt.Fprintf(w, "Removed %s from %s.\n", counted(purged.Copies, "copy"), counted(purged.Peers, "peer"))
		fmt.Fprintln(w, "Guests elsewhere were not reached: each keeps its own copies until they expire, or until you purge on it.")
	})
	if len(purged.Unreached) > 0 {
		return fmt.Errorf("%w: no answer from %s, where copies may remain; purge again later", kv.ErrUnavailable, unreachedPeers(purged.Unreached))
	}
	return err
}

// unreachedPeers describes the GUID prefixes that a broadcast may have missed.
func unreachedPeers(prefixes []string) string {
	return "the peers whose GUIDs match " + printable(strings.Join(prefixes, "*, ")) + "*"
}
