package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/cache/toolenv"
	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/server/api"
)

// maxLogin is more than a server takes in one header.
const maxLogin = 16 << 10

func mirrorCommand() *cli.Command {
	return &cli.Command{Name: "mirror", Usage: "set the ring's mirrors, and point tools at them", Subcommands: []*cli.Command{
		{
			Name: "add", Usage: "add a mirror for the whole ring", ArgsUsage: "NAME [URL]", Action: connected(mirrorAdd),
			Description: "These names need no URL: " + strings.Join(cache.WellKnown(), ", ") + ".",
			Flags: clientFlags(
				&cli.StringSliceFlag{Name: "also", Usage: "serve files from the second host `URL` too"},
				&cli.StringFlag{Name: "tool", Usage: "have \"peer mirror env\" point `TOOL` at it: " + strings.Join(cache.Tools(), ", ")},
				boolFlag("login-stdin", "read the upstream's Authorization header from standard input"),
				boolFlag("share-with-all", "serve what the login fetches to cache-only guests, and beyond loopback"),
				&cli.StringFlag{Name: "ca", Usage: "trust the certificates in `FILE` too"},
				spanFlag("max-age", "ask the origin about an index at least every `TIME`", 0),
				boolFlag("always-stand-in", "serve a copy while the origin fails or answers 403, even if it forbade that"),
				boolFlag("replace", "replace a mirror of this name"),
			),
		},
		{Name: "list", Usage: "list the ring's mirrors", Flags: clientFlags(), Action: connected(mirrorList)},
		{Name: "remove", Usage: "remove a mirror from the ring", ArgsUsage: "NAME", Flags: clientFlags(), Action: connected(mirrorRemove)},
		{Name: "env", Usage: `print the settings that point each tool at this peer, for eval "$(peer mirror env)"`, Flags: clientFlags(), Action: connected(mirrorEnv)},
	}}
}

func mirrorAdd(c *cli.Context, cl *client.Client) error {
	m := cache.Mirror{
		Name: c.Args().Get(0), URL: c.Args().Get(1), Also: c.StringSlice("also"), Tool: c.String("tool"), MaxAge: spanOf(c, "max-age"),
		AlwaysStandIn: c.Bool("always-stand-in"), ShareWithAll: c.Bool("share-with-all"),
	}
	if c.Bool("login-stdin") {
		login, err := io.ReadAll(io.LimitReader(c.App.Reader, maxLogin+1))
		if err != nil {
			return err
		}
		m.Login = strings.TrimSpace(string(login))
		if m.Login == "" || len(login) > maxLogin {
			return usageErrorf(`--login-stdin needs one line on standard input, such as "Bearer TOKEN"`)
		}
	}
	if c.IsSet("ca") {
		ca, err := os.ReadFile(c.String("ca"))
		if err != nil {
			return fmt.Errorf("--ca: %w", err)
		}
		m.CA = cmp.Or(string(ca), "empty")
	}
	var added cache.Mirror
	if err := cl.Call(c.Context, http.MethodPost, "/v1/mirrors", api.NewMirror{Mirror: m, Replace: c.Bool("replace")}, &added); err != nil {
		return err
	}
	if added.HasLogin && !strings.Contains(m.Login, " ") {
		notef(c, `The login is sent as it is. Most servers want "Bearer " or "Basic " before it.`)
	}
	return report(c, added, func(w io.Writer) {
		fmt.Fprintf(w, "Every peer with --mirrors now serves %s under /%s/.\n", printable(added.URL), added.Name)
	})
}

func askMirrors(c *cli.Context, cl *client.Client) (list api.Mirrors, err error) {
	err = cl.Call(c.Context, http.MethodGet, "/v1/mirrors", nil, &list)
	return list, err
}

func mirrorList(c *cli.Context, cl *client.Client) error {
	list, err := askMirrors(c, cl)
	if err != nil {
		return err
	}
	if len(list.Mirrors) == 0 {
		notef(c, "The ring has no mirrors. Try: peer mirror add npm")
	}
	return report(c, list, func(w io.Writer) {
		for i, m := range list.Mirrors {
			if i == 0 {
				fmt.Fprintln(w, "NAME\tTOOL\tUPSTREAM\tSETTINGS")
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", printable(m.Name), printable(cmp.Or(m.Tool, "-")),
				printable(cmp.Or(m.URL, "closed to this guest")), printable(mirrorSettings(m)))
		}
	})
}

func mirrorSettings(m cache.Mirror) string {
	var words []string
	add := func(set bool, word string) {
		if set {
			words = append(words, word)
		}
	}
	add(m.HasLogin, "login")
	add(m.ShareWithAll, "shared with all")
	add(m.HasCA, "CA")
	add(m.MaxAge > 0, "max age "+m.MaxAge.String())
	add(m.AlwaysStandIn, "always stands in")
	add(len(m.Also) > 0, "also "+strings.Join(m.Also, " "))
	return strings.Join(words, ", ")
}

func mirrorRemove(c *cli.Context, cl *client.Client) error {
	name := strings.Trim(c.Args().First(), " \t\r\n/")
	if name == "" {
		return usageErrorf("name the mirror to remove; see `peer mirror list`")
	}
	return cl.Call(c.Context, http.MethodDelete, "/v1/mirrors/"+url.PathEscape(name), nil, new(struct{}))
}

func mirrorEnv(c *cli.Context, cl *client.Client) error {
	list, err := askMirrors(c, cl)
	if err != nil {
		return err
	}
	if list.Address == "" {
		return errors.New("this peer serves no mirrors; start it with `peer up --mirrors 127.0.0.1:7422`")
	}
	if len(list.Mirrors) == 0 {
		notef(c, "The ring has no mirrors, so there is nothing to set. Try: peer mirror add npm")
	}
	caches, err := os.UserCacheDir()
	if err != nil {
		return fmt.Errorf("finding a folder for the tools' settings: %w", err)
	}
	address := mirrorsAddress(c, list.Address)
	dir := filepath.Join(caches, "kringle", "mirrors-"+strings.NewReplacer(":", "-", "[", "", "]", "").Replace(address))
	env, err := toolenv.Write(dir, address, list.Mirrors)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return report(c, env, nil)
	}
	var script strings.Builder
	for _, v := range env.Variables {
		fmt.Fprintf(&script, "export %s=%s\n", v.Name, toolenv.Quote(v.Value))
	}
	// Comments come last, since an eval without quotes joins all lines.
	for _, note := range env.Notes {
		fmt.Fprintf(&script, "# %s\n", printable(note))
	}
	_, err = io.WriteString(c.App.Writer, script.String())
	return err
}

// mirrorsAddress returns where this machine reaches a port that listens on all addresses.
func mirrorsAddress(c *cli.Context, listening string) string {
	at, err := netip.ParseAddrPort(listening)
	if err != nil || !at.Addr().IsUnspecified() {
		return listening
	}
	host, endpoint := "127.0.0.1", c.String("endpoint")
	if endpoint != "" && (!typed(c, "data") || typed(c, "endpoint")) {
		endpoint, _, _ = strings.Cut(endpoint, ",")
		if !strings.Contains(endpoint, "://") {
			endpoint = "//" + endpoint
		}
		if u, err := url.Parse(strings.TrimSpace(endpoint)); err == nil {
			host = u.Hostname()
		}
	}
	return net.JoinHostPort(host, strconv.Itoa(int(at.Port())))
}
