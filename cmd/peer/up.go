package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/api"
	"github.com/kringle/kringle/store"
	"github.com/kringle/kringle/testnet/scratch"
)

const (
	// defaultAPIPort is what a new peer's API takes, if it is free.
	defaultAPIPort = 7421
	// A stopping peer gives requests under way drainTime, and exits after stopTime.
	drainTime = 2 * time.Second
	stopTime  = 10 * time.Second
	// maxRepairs in one minute show a disk that a restart cannot help.
	maxRepairs = 3
)

func upCommand() *cli.Command {
	p := &running{services: services()}
	kept := keptFlags(p.services)
	return &cli.Command{
		Name: "up", Category: groupRing,
		Usage: "run a peer: found a ring, join one, or resume the one in its folder",
		Description: "The folder remembers every setting but --join and --restored, so a restart needs no flags.\n" +
			"The value \"off\" switches a service off again.",
		Flags: append(withVariables(append(nodeFlags(p.services), kept...)), jsonFlag(),
			&cli.IntFlag{Name: "feature-level", Hidden: true, Usage: "act as a release that supports only feature level `N`"},
			&cli.BoolFlag{Name: "tether", Hidden: true, Usage: "stop when standard input closes"}),
		Action: func(c *cli.Context) error { return p.up(c, kept) },
	}
}

// nodeFlags are for the node, which remembers those that it should.
func nodeFlags(services []service) []cli.Flag {
	flags := []cli.Flag{
		&cli.StringFlag{Name: "join", Usage: "join the ring of `TICKET`, which \"peer invite\" prints"},
		boolFlag("guest", "join as a guest, which holds no replicas and can vanish at no cost"),
		&cli.IntFlag{Name: "replicas", Usage: "found the ring with `N` copies of each key; \"peer replicas\" changes that later", DefaultText: "3"},
		&cli.GenericFlag{Name: "replace-after", Value: new(span), Usage: "replace a crashed peer's replicas after `D`", DefaultText: "30s"},
		&cli.IntFlag{Name: "leaf-set", Usage: "keep `N` peers in the leaf set", DefaultText: "32"},
		boolFlag("restored", "declare that the folder comes from a backup or a disk snapshot"),
	}
	for _, s := range services {
		flags = append(flags, s.NodeFlags...)
	}
	return flags
}

// keptFlags are remembered in the settings file.
func keptFlags(services []service) []cli.Flag {
	flags := []cli.Flag{
		&cli.StringFlag{Name: "api", Usage: "serve the HTTP API on `HOST:PORT`, with TLS beyond loopback",
			DefaultText: fmt.Sprintf("127.0.0.1:%d if free", defaultAPIPort)},
	}
	for _, s := range services {
		flags = append(flags, s.Flags...)
	}
	return append(flags,
		&cli.StringFlag{Name: "log-level", Value: "warn", Usage: "log from `LEVEL` up: debug, info, warn or error"},
		&cli.StringFlag{Name: "log-format", Value: "text", Usage: "log as `FORMAT`: text or json"},
		boolFlag("profiling", "serve CPU and heap profiles under /debug/pprof/, behind the token"))
}

func newLogger(c *cli.Context) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(c.String("log-level"))) != nil {
		return nil, usageErrorf("--log-level is debug, info, warn or error, not %q", c.String("log-level"))
	}
	switch o := (&slog.HandlerOptions{Level: level}); c.String("log-format") {
	case "text":
		return slog.New(slog.NewTextHandler(c.App.ErrWriter, o)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(c.App.ErrWriter, o)), nil
	}
	return nil, usageErrorf("--log-format is text or json, not %q", c.String("log-format"))
}

func (p *running) up(c *cli.Context, kept []cli.Flag) error {
	tuneRuntime()
	if err := p.prepare(c, kept); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	c.Context = ctx
	if c.Bool("tether") {
		go func() { _, _ = io.Copy(io.Discard, c.App.Reader); cancel() }()
	}
	cfg := p.nodeConfig(c)
	var repairs []time.Time
	for {
		// Each run gets its own copy, to which its services add.
		life := *p
		err := life.run(c, cfg)
		repairs = slices.DeleteFunc(repairs, func(t time.Time) bool { return time.Since(t) > time.Minute })
		if !errors.Is(err, store.ErrDamaged) || ctx.Err() != nil || len(repairs) == maxRepairs {
			return err
		}
		p.Log.Warn("this peer's data is damaged, so it starts again to repair it", "error", err)
		repairs = append(repairs, time.Now())
		cfg.Join, cfg.Restored = "", false
	}
}

// run starts the node and its services, and stops them when the node or the command ends.
func (p *running) run(c *cli.Context, cfg dht.Config) (err error) {
	ctx := c.Context
	p.Node, err = dht.Start(ctx, cfg)
	if errors.Is(err, kv.ErrInvalid) {
		return usageError{err}
	} else if err != nil {
		return unlessInterrupted(c, err)
	}
	defer func() { err = errors.Join(err, p.stop(c)) }()
	failed, err := p.serve(c)
	if err != nil {
		return err
	}
	if p.Node.WaitReady(ctx) == nil {
		if err := p.greet(c); err != nil {
			return unlessInterrupted(c, err)
		}
	}
	select {
	case <-ctx.Done():
		return nil
	case <-p.Node.Done():
		return p.Node.Err()
	case err := <-failed:
		return err
	}
}

func (p *running) nodeConfig(c *cli.Context) dht.Config {
	cfg := dht.Config{
		Dir: p.Dir, Join: c.String("join"), Guest: c.Bool("guest"), Restored: c.Bool("restored"), Logger: p.Log,
		Replicas: c.Int("replicas"), ReplaceAfter: spanOf(c, "replace-after"), LeafSet: c.Int("leaf-set"),
		FeatureLevel: c.Int("feature-level"),
	}
	for _, s := range p.services {
		if s.Configure != nil {
			s.Configure(c, &cfg)
		}
	}
	return cfg
}

// prepare reads and checks all that it can without changing anything.
func (p *running) prepare(c *cli.Context, kept []cli.Flag) (err error) {
	for _, name := range []string{"replicas", "leaf-set"} {
		if typed(c, name) && c.Int(name) < 1 {
			return usageErrorf("--%s must be at least 1", name)
		}
	}
	// An invite that failed must not make "--join $(peer invite)" found a ring.
	if typed(c, "join") && c.String("join") == "" {
		return usageErrorf(`--join is empty; give the ticket that "peer invite" prints on a running peer`)
	}
	if p.Dir, err = dataDir(c); err != nil {
		return err
	}
	if scratch.IsFolder(p.Dir) {
		return fmt.Errorf("%s is a testnet's folder; name another with --data", p.Dir)
	}
	if p.settings, err = loadSettings(p.Dir); err != nil {
		return err
	}
	if err := p.settings.merge(c, kept); err != nil {
		return err
	}
	if p.Log, err = newLogger(c); err != nil {
		return err
	}
	for _, s := range p.services {
		if s.Check != nil {
			if err := s.Check(c); err != nil {
				return err
			}
		}
	}
	if p.givenToken, err = givenToken(p.Dir); err != nil {
		return err
	}
	if err = p.checkPorts(); err != nil && answers(c.Context, p.Dir) {
		return fmt.Errorf("%s is in use by a running peer; stop that one, or name another folder with --data", p.Dir)
	}
	return err
}

// answers reports whether a peer runs in dir.
func answers(ctx context.Context, dir string) bool {
	cl, err := client.Open(dir)
	if err == nil {
		defer cl.Close()
		_, err = cl.Status(ctx)
	}
	return err == nil
}

// serve starts the services and the API, and tells clients where that is.
func (p *running) serve(c *cli.Context) (failed <-chan error, err error) {
	if err := saveToken(p.Dir, p.givenToken); err != nil {
		return nil, err
	}
	if p.Node.Role() == ring.Member {
		if p.tokens, err = tokens.Open(p.Node, p.Log); err != nil {
			return nil, err
		}
	}
	if p.Token, err = api.EnsureToken(p.Dir); err != nil {
		return nil, err
	}
	if p.authority, err = access.NewAuthority(p.Token); err != nil {
		return nil, err
	}
	if p.API, err = api.New(api.Config{Store: p.Node, Ring: p.Node, Token: p.Token, Tokens: p.tokens, Logger: p.Log}); err != nil {
		return nil, err
	}
	if c.Bool("profiling") {
		p.API.Profiles()
	}
	if c.String("api") == "" && p.settings.Ports["api"] == 0 {
		p.settings.Ports["api"] = defaultAPIPort
	}
	var ln net.Listener
	if ln, err = p.Listen("api", cmp.Or(c.String("api"), "127.0.0.1:0")); err != nil {
		return nil, err
	}
	p.URL = access.LocalURL(ln.Addr())
	for _, s := range p.services {
		if s.Start == nil {
			continue
		}
		if err := s.Start(c, p); err != nil {
			return nil, err
		}
	}
	// A peer whose disk is full must still start, to serve reads and removes.
	if err := errors.Join(p.settings.save(p.Dir), store.WriteFile(filepath.Join(p.Dir, access.CAFile), p.authority.PEM()),
		store.WriteFile(filepath.Join(p.Dir, access.URLFile), []byte(p.URL+"\n"))); err != nil {
		p.Log.Error("cannot save the settings; commands may need --endpoint to find this peer", "error", err)
	}
	served := make(chan error, 1)
	go func() { served <- p.API.Serve(ln) }()
	p.OnStop(func() {
		_ = os.Remove(filepath.Join(p.Dir, access.URLFile))
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		p.API.Shutdown(ctx)
	})
	return served, nil
}

func (p *running) greet(c *cli.Context) error {
	s, err := p.Node.Status(c.Context)
	if err != nil {
		return p.Node.Err()
	}
	return report(c, s, func(w io.Writer) {
		as := ""
		if s.Role != ring.Member {
			as = fmt.Sprintf(" as a %s peer", s.Role)
		}
		fmt.Fprintf(w, "Peer %s %s ring %s%s, and is ready.\n", s.ID, p.Node.Origin(), s.Ring.Short(), as)
		fmt.Fprintf(w, "folder\t%s\n", p.Dir)
		printAddresses(w, s)
		for _, line := range p.banner {
			fmt.Fprintf(w, "%s\t%s\n", line[0], line[1])
		}
		if p.Node.Origin() == dht.Founded {
			fmt.Fprintf(w, "next\t\"%s\" prints a ticket for other machines\n", commandFor(c, "invite"))
		}
	})
}

func (p *running) stop(c *cli.Context) error {
	defer time.AfterFunc(stopTime, p.Node.Abort).Stop()
	if c.Err() != nil && isTerminal(c.App.ErrWriter) {
		notef(c, "Handing over; Ctrl-C again stops at once.")
	}
	for _, stop := range slices.Backward(p.stops) {
		stop()
	}
	return p.Node.Close()
}
