package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/client"
)

func cacheCommands() []*cli.Command {
	prefix := func(usage string) cli.Flag {
		return boolFlag("prefix", usage+" all that starts with URL; so does a final *")
	}
	return []*cli.Command{{Name: "cache", Usage: "look at the web cache, fill it or purge it", Subcommands: []*cli.Command{
		{Name: "stats", Usage: "show hits and the downloads saved, by peer and by mirror", Flags: clientFlags(), Action: connected(cacheStats)},
		{
			Name: "log", Usage: "follow this peer's requests, and see why one was not shared",
			Flags: clientFlags(boolFlag("no-follow", "show the last requests, and exit")), Action: connected(cacheLog),
		},
		{Name: "list", Usage: "list what the ring holds", ArgsUsage: "[PREFIX]", Flags: clientFlags(), Action: connected(cacheList)},
		{Name: "fetch", Usage: "bring URLs or images into the ring's cache", ArgsUsage: "URL...", Flags: clientFlags(), Action: connected(cacheFetch)},
		{
			Name: "pin", Usage: "fetch URLs or images, and keep them on two members; without any, list the pins", ArgsUsage: "[URL...]",
			Flags: clientFlags(prefix("keep")), Action: connected(cachePin),
		},
		{Name: "unpin", Usage: "remove pins", ArgsUsage: "URL...", Flags: clientFlags(prefix("remove the pin of")), Action: connected(cacheUnpin)},
		{
			Name: "purge", Usage: "remove a URL or an image from every member and connected guest", ArgsUsage: "[URL]",
			Flags: clientFlags(boolFlag("all", "remove everything"), prefix("remove")), Action: cachePurge,
		},
	}}, mirrorCommand()}
}

func cacheSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func cacheStats(c *cli.Context, cl *client.Client) error {
	var s cache.RingStats
	if err := cl.Call(c.Context, http.MethodGet, "/v1/cache/stats", nil, &s); err != nil {
		return err
	}
	if len(s.Unreached) > 0 {
		notef(c, "These figures are incomplete: no answer from %s.", unreachedPeers(s.Unreached))
	}
	return report(c, s, func(w io.Writer) {
		fmt.Fprintf(w, "Hit ratio\t%.1f%% of %s\n", 100*s.HitRatio(), counted(s.Hits()+s.Misses, "request"))
		fmt.Fprintf(w, "Saved\t%s not downloaded again; %s came from origins\n\n", cacheSize(s.SavedBytes), cacheSize(s.OriginBytes))
		fmt.Fprintln(w, "PEER\tMEMORY HITS\tDISK HITS\tPEER HITS\tMISSES\tBYPASSES\tERRORS\tSAVED\tOBJECTS\tSTORED")
		row := func(name string, s cache.Stats) {
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\t%d\t%s of %s\n", name, s.MemoryHits, s.DiskHits, s.PeerHits,
				s.Misses, s.Bypasses, s.Errors, cacheSize(s.SavedBytes), s.Objects, cacheSize(s.StoredBytes), cacheSize(s.Capacity))
		}
		for _, peer := range s.Peers {
			row(peer.ID.Short(), peer.Stats)
		}
		row("members", s.Stats)
		if len(s.Mirrors) > 0 {
			fmt.Fprintln(w, "\nMIRROR\tHITS\tSTALE\tMISSES\tBYPASSES\tERRORS\tSERVED\tSAVED")
		}
		for _, name := range slices.Sorted(maps.Keys(s.Mirrors)) {
			m := s.Mirrors[name]
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%s\t%s\n", printable(name), m.Hits, m.Stale, m.Misses, m.Bypasses, m.Errors,
				cacheSize(m.ServedBytes), cacheSize(m.SavedBytes))
		}
	})
}

func cacheLog(c *cli.Context, cl *client.Client) error {
	path := "/v1/cache/log?follow=" + strconv.FormatBool(!c.Bool("no-follow"))
	for e, err := range client.Lines[cache.Entry](c.Context, cl, http.MethodGet, path, nil) {
		if err == nil {
			err = report(c, e, func(w io.Writer) { fmt.Fprintln(w, describeRequest(e)) })
		}
		if err != nil {
			return unlessInterrupted(c, err)
		}
	}
	return nil
}

func describeRequest(e cache.Entry) string {
	text := fmt.Sprintf("%s  %-11s %d %9s %6s  %-8s %s %s", e.Time.Local().Format("15:04:05.000"), e.Outcome, e.Status,
		cacheSize(e.Bytes), e.Duration.Round(time.Millisecond), printable(e.Mirror), printable(e.Method), printable(e.URL))
	if e.Why != "" {
		text += "  (" + printable(e.Why) + ")"
	}
	return text
}

func cacheList(c *cli.Context, cl *client.Client) error {
	path := "/v1/cache/files?prefix=" + url.QueryEscape(c.Args().First())
	for f, err := range client.Lines[cache.File](c.Context, cl, http.MethodGet, path, nil) {
		if err == nil {
			err = report(c, f, func(w io.Writer) { fmt.Fprintln(w, describeFile(f)) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func describeFile(f cache.File) string {
	pinned := ""
	if f.Pinned {
		pinned = "pinned"
	}
	return fmt.Sprintf("%d %9s  %-9s %-6s  %s  %s", f.Status, cacheSize(f.Size), counted(f.Copies, "copy"), pinned,
		f.Checked.Local().Format("2006-01-02 15:04"), printable(f.URL))
}

// unreachedPeers describes the GUID prefixes that a broadcast may have missed.
func unreachedPeers(prefixes []string) string {
	return "the peers whose GUIDs match " + printable(strings.Join(prefixes, "*, ")) + "*"
}
