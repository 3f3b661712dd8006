package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
	"github.com/kringle/kringle/testnet/scratch"
)

const tourKey, tourValue = "greeting", "hello, ring"

// demo is a new testnet, as the services that show themselves on it see it.
type demo struct {
	Ctx  context.Context
	Out  io.Writer
	Ring *testnet.Processes
	// URL is the API of peer 1.
	URL, Token string

	// anyPeer starts a command that talks to the first peer that runs.
	anyPeer      string
	shown, tries banner
}

// Try suggests a command to the user.
func (d *demo) Try(command, shows string) { d.tries.add(command, shows) }

// Show adds a line to the end of the tour.
func (d *demo) Show(label, text string) { d.shown.add(label, text) }

// Peer returns the start of a command that talks to peer n.
func (d *demo) Peer(n int) string {
	if n == 1 {
		return d.anyPeer
	}
	return program() + " --data " + shellWord(d.Ring.Dir(n))
}

// testnetPeer is one of a testnet's peers in JSON.
type testnetPeer struct {
	ring.Status
	Number int    `json:"number"`
	Data   string `json:"data"`
	Pid    int    `json:"pid"`
}

// tourResult is what "peer testnet" prints as JSON.
type tourResult struct {
	Data     string            `json:"data"`
	Peers    []testnetPeer     `json:"peers"`
	Key      string            `json:"key"`
	Location ring.Location     `json:"location"`
	Links    map[string]string `json:"links"`
}

// tour shows the testnet at work, and what to try next.
func tour(c *cli.Context, t *scratch.Net) error {
	peers := make([]testnetPeer, t.Ring.Len())
	for i := range peers {
		s, err := t.Ring.Client(i + 1).Status(c.Context)
		if err != nil {
			return err
		}
		peers[i] = testnetPeer{s, i + 1, t.Ring.Dir(i + 1), t.Ring.Pid(i + 1)}
	}
	out := columns(c.App.Writer)
	d := &demo{Ctx: c.Context, Out: out, Ring: t.Ring, URL: "http://" + peers[0].API, Token: t.Ring.Token}
	if c.Bool("json") {
		d.Out = io.Discard
	}
	where, err := d.storeAndFetch(peers)
	if err != nil {
		return err
	}
	d.suggest(c, t.Dir, peers, where)
	for _, s := range services() {
		if s.Demo != nil {
			if err := s.Demo(d); err != nil {
				return fmt.Errorf("showing the %s: %w", s.Name, err)
			}
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	links := map[string]string{}
	for _, line := range d.shown {
		links[line[0]] = line[1]
	}
	return report(c, tourResult{t.Dir, peers, tourKey, where, links}, func(w io.Writer) {
		d.printTries(w)
		for _, line := range d.shown {
			fmt.Fprintf(w, "%s\t%s\n", line[0], line[1])
		}
		fmt.Fprintln(w, "The testnet is ready. Ctrl-C stops it; its keys are not kept.")
	})
}

// printTries has the long commands last, each below its comment.
func (d *demo) printTries(w io.Writer) {
	fmt.Fprintln(w, "\nTry next, in another terminal:")
	var long bytes.Buffer
	for _, line := range d.tries {
		if len(d.anyPeer) > 40 || len(line[0]) > 64 {
			fmt.Fprintf(&long, "  # %s\n  %s\n", line[1], line[0])
		} else {
			fmt.Fprintf(w, "  %s\t# %s\n", line[0], line[1])
		}
	}
	fmt.Fprintln(w, &long)
}

func (d *demo) storeAndFetch(peers []testnetPeer) (where ring.Location, err error) {
	names := map[guid.ID]string{}
	fmt.Fprintln(d.Out, "\nPEER\tGUID\tAPI")
	for _, p := range peers {
		names[p.ID] = fmt.Sprintf("%s (peer %d)", p.ID.Short(), p.Number)
		fmt.Fprintf(d.Out, "%d\t%s\t%s\n", p.Number, p.ID, p.API)
	}
	if _, err := d.Ring.Client(1).Put(d.Ctx, tourKey, []byte(tourValue)); err != nil {
		return where, err
	}
	// The peer furthest from the key has the longest route to show.
	reader, key := 1, guid.Of([]byte(tourKey))
	if len(peers) > 1 {
		reader = slices.MaxFunc(peers[1:], func(a, b testnetPeer) int { return key.Nearer(a.ID, b.ID) }).Number
	}
	value, err := d.Ring.Client(reader).Get(d.Ctx, tourKey)
	if err != nil {
		return where, err
	}
	if !bytes.Equal(value, []byte(tourValue)) {
		return where, fmt.Errorf("put %q, but got %q", tourValue, value)
	}
	if where, err = d.Ring.Client(reader).Locate(d.Ctx, tourKey); err != nil {
		return where, err
	}
	fmt.Fprintf(d.Out, "\nStored the key %q through peer 1, and fetched %q through peer %d:\n", tourKey, value, reader)
	printLocation(d.Out, where, func(id guid.ID) string { return names[id] })
	return where, nil
}

func (d *demo) suggest(c *cli.Context, dir string, peers []testnetPeer, where ring.Location) {
	peer := program()
	if asked, _ := peerToAsk(c); asked != dir || c.String("data") != "" {
		peer += " --data " + shellWord(dir)
	}
	d.anyPeer = peer
	d.Try(peer+" put colour blue", "store a key")
	d.Try(peer+" status --ring", "see every peer")
	d.Try(peer+" events", "follow the ring's life")
	// Peer 1 serves the ring page, so another replica is the one to lose.
	i := slices.IndexFunc(peers[1:], func(p testnetPeer) bool { return slices.Contains(where.Replicas, p.ID) })
	if i >= 0 && len(where.Replicas) >= 3 {
		d.Try(fmt.Sprintf("%s testnet kill %d", peer, i+2), "lose a replica of "+tourKey)
		d.Try(peer+" get "+tourKey, "it is still there")
		d.Try(peer+" locate "+tourKey, "see where it lives now")
		d.Try(fmt.Sprintf("%s testnet start %d", peer, i+2), "bring the peer back")
	}
}
