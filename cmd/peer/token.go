package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/store"
)

func tokenCommand() *cli.Command {
	return &cli.Command{
		Name: "token", Category: groupRing, Usage: "make and end tokens for applications, which work on every member",
		Subcommands: []*cli.Command{{
			Name: "create", ArgsUsage: "NAME", Action: connected(createToken),
			Usage: "print a new token, which reaches keys, locks and channels, and nothing else",
			Flags: clientFlags(
				&cli.StringFlag{Name: "prefix", Usage: "confine it to the names that start with `P`, which it sees without P"},
				boolFlag("read-only", "let it change nothing"),
				spanFlag("key-ttl", "make its keys expire after `D`, unless they name a time", 0),
				spanFlag("expires", "end the token after `D`", 0)),
		}, {
			Name: "list", Usage: "show the tokens, without their secrets", Flags: clientFlags(), Action: connected(listTokens),
		}, {
			Name: "revoke", ArgsUsage: "NAME", Usage: "end a token and its connections", Flags: clientFlags(), Action: connected(revokeToken),
		}, {
			Name: "ca", Usage: "print the certificate with which other programs verify any member", Flags: clientFlags(), Action: connected(printAuthority),
		}},
	}
}

func createToken(c *cli.Context, cl *client.Client) error {
	t := ring.Token{Name: c.Args().First(), Prefix: c.String("prefix"), ReadOnly: c.Bool("read-only"), KeyTTL: spanOf(c, "key-ttl")}
	// A variable that is not set must not give a token for all keys.
	if typed(c, "prefix") && t.Prefix == "" {
		return usageErrorf("--prefix is empty; leave it out for a token that reaches all keys")
	}
	if life := spanOf(c, "expires"); life > 0 {
		t.Expires = time.Now().Add(life)
	}
	secret, err := cl.CreateToken(c.Context, t)
	if err != nil {
		return err
	}
	return report(c, rpc.Secret{Token: secret}, func(w io.Writer) { fmt.Fprintln(w, secret) })
}

func listTokens(c *cli.Context, cl *client.Client) error {
	tokens, err := cl.Tokens(c.Context)
	if err != nil {
		return err
	}
	list := rpc.Tokens{Tokens: []rpc.Token{}}
	for _, t := range tokens {
		list.Tokens = append(list.Tokens, rpc.TokenOf(t))
	}
	return report(c, list, func(w io.Writer) {
		fmt.Fprintln(w, "NAME\tPREFIX\tMAY\tKEY TTL\tEXPIRES")
		for _, t := range tokens {
			printToken(w, t)
		}
	})
}

func printToken(w io.Writer, t ring.Token) {
	may, ttl, expires := "write", "-", "never"
	if t.ReadOnly {
		may = "read"
	}
	if t.KeyTTL > 0 {
		ttl = t.KeyTTL.String()
	}
	if !t.Expires.IsZero() {
		expires = t.Expires.Local().Format(time.DateTime)
		if time.Until(t.Expires) <= 0 {
			expires += " (expired)"
		}
	}
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", printable(t.Name), cmp.Or(printable(t.Prefix), "-"), may, ttl, expires)
}

func revokeToken(c *cli.Context, cl *client.Client) error {
	name := c.Args().First()
	if err := cl.RevokeToken(c.Context, name); err != nil {
		return err
	}
	return report(c, map[string]string{"revoked": name}, func(w io.Writer) { fmt.Fprintf(w, "Revoked %s.\n", printable(name)) })
}

func printAuthority(c *cli.Context, cl *client.Client) error {
	pem, err := cl.RingAuthority(c.Context)
	if err != nil {
		return err
	}
	if pem == "" {
		return errors.New(`the ring gets its certificate with its first token; run "peer token create NAME"`)
	}
	return report(c, map[string]string{"authority": pem}, func(w io.Writer) { fmt.Fprint(w, harmless(pem)) })
}

// givenToken returns $PEER_TOKEN, if it is set and can be the own token of the peer in dir.
func givenToken(dir string) (string, error) {
	own, err := access.ReadToken(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	if os.Getenv("PEER_TOKEN") == "" {
		return "", nil
	}
	given, err := access.CleanToken(os.Getenv("PEER_TOKEN"))
	switch {
	case err != nil:
		return "", usageErrorf("$PEER_TOKEN: %v; unset it to have one made", err)
	case access.IsAppToken(given):
		return "", usageErrorf("$PEER_TOKEN is an application's token, and cannot be a peer's own; unset it")
	case own != "" && own != given:
		return "", usageErrorf("$PEER_TOKEN differs from this peer's token; unset it, or delete %s to change the token", filepath.Join(dir, access.TokenFile))
	case own != "":
		return "", nil
	}
	return given, nil
}

func saveToken(dir, token string) error {
	if token == "" {
		return nil
	}
	return store.WriteFile(filepath.Join(dir, access.TokenFile), []byte(token+"\n"))
}
