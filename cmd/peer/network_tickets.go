package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/ring"
)

// invitation is what "peer invite" prints as JSON.
type invitation struct {
	Ticket  string    `json:"ticket"`
	Role    ring.Role `json:"role"`
	Expires time.Time `json:"expires"`
}

func invite(c *cli.Context, cl *client.Client) error {
	i := ring.Invitation{Expires: spanOf(c, "expires")}
	// The narrowest that is named wins.
	for _, role := range []ring.Role{ring.Guest, ring.ReadOnly, ring.CacheOnly} {
		if c.Bool(role.String()) {
			i.Role = role
		}
	}
	ticket, err := cl.Invite(c.Context, i)
	if err != nil {
		return err
	}
	until := time.Now().Add(i.Expires).Truncate(time.Second)
	if isTerminal(c.App.Writer) && !c.Bool("json") {
		defer notef(c, "\nUntil %s, anyone who has this can join as a %s peer:\n  peer up --join TICKET", until.Format(time.DateTime), i.Role)
	}
	return report(c, invitation{ticket, i.Role, until}, func(w io.Writer) {
		fmt.Fprintln(w, ticket)
	})
}

func revoke(c *cli.Context, cl *client.Client) error {
	do, text := cl.Revoke, "The ticket admits nobody more. Those who joined with it stay."
	if c.Bool("guests") {
		do, text = cl.EvictGuestsOf, "The ticket admits nobody more, and the guests that joined with it are shut out."
	}
	// A ticket that was wrapped over lines comes as several arguments.
	if err := do(c.Context, strings.Join(c.Args().Slice(), " ")); err != nil {
		return err
	}
	return report(c, map[string]bool{"revoked": true, "guests": c.Bool("guests")}, func(w io.Writer) { fmt.Fprintln(w, text) })
}
