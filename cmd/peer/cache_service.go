package main

import (
	"math"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/store"
)

// cacheLeavesFree is the part of the disk that the cache leaves to the store.
const cacheLeavesFree = 4 * store.DefaultReserve

func cacheService() service {
	return service{
		Name: "cache",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "mirrors", Usage: "serve all of the ring's mirrors at `HOST:PORT`, each under /NAME/"},
			&cli.StringFlag{Name: "proxy", Usage: "serve a caching HTTP proxy at `HOST:PORT`"},
			&cli.StringSliceFlag{Name: "mirror", Usage: "serve a caching mirror of a URL, as `HOST:PORT=URL`"},
			&cli.StringFlag{Name: "cache-size", Value: humanize.IBytes(cache.DefaultSize), Usage: "the web cache may take `SIZE` of the disk"},
			&cli.StringSliceFlag{Name: "allow", Usage: "the proxy and mirrors serve loopback and `CIDR`", DefaultText: "the private ranges"},
			&cli.StringFlag{Name: "parent-proxy", Usage: "reach origins through the proxy at `URL`"},
			&cli.StringSliceFlag{Name: "no-proxy", Usage: "reach `DOMAIN`, or a range such as 10.0.0.0/8, without the parent proxy"},
		},
		Ports: []string{"mirrors", "proxy", "mirror"},
		Check: func(c *cli.Context) error {
			_, _, err := cacheSettings(c)
			return err
		},
		Start:        startCache,
		TestnetFlags: []string{"--proxy", "127.0.0.1:0"},
		Demo:         demoCache,
	}
}

type mirrorFlag struct {
	address  string
	upstream *url.URL
}

func cacheSettings(c *cli.Context) (cfg cache.Config, mirrors []mirrorFlag, err error) {
	size, err := parseCapacity(c.String("cache-size"))
	if err != nil {
		return cfg, nil, usageErrorf("--cache-size: %v", err)
	}
	cfg.Size = max(1, int64(size)) // to cache.Config, zero is the default
	for _, word := range listedWords(c, "allow") {
		prefix, err := netip.ParsePrefix(word)
		if addr, notAddr := netip.ParseAddr(word); notAddr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return cfg, nil, usageErrorf("--allow: %q is not an address or a range such as 192.168.1.0/24", word)
		}
		cfg.Allow = append(cfg.Allow, prefix)
	}
	for _, value := range c.StringSlice("mirror") {
		address, text, ok := strings.Cut(value, "=")
		if !ok || strings.Contains(address, "/") {
			return cfg, nil, usageErrorf("--mirror needs HOST:PORT=URL, such as 127.0.0.1:4873=https://registry.npmjs.org")
		}
		upstream, err := cache.ParseUpstream(text)
		if err != nil {
			return cfg, nil, usageErrorf("--mirror: %v", err)
		}
		mirrors = append(mirrors, mirrorFlag{address, upstream})
	}
	cfg.NoProxy = listedWords(c, "no-proxy")
	cfg.Parent, err = parentProxy(c.String("parent-proxy"))
	return cfg, mirrors, err
}

func listedWords(c *cli.Context, flag string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(c.StringSlice(flag), " "), ",", " "))
}

// parentProxy never quotes its text, which may hold a password.
func parentProxy(text string) (*url.URL, error) {
	text = strings.Trim(text, " \t\r\n\"'")
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return nil, usageErrorf("--parent-proxy needs a URL such as http://proxy.example.com:3128; in a password, write @ as %%40, / as %%2F and # as %%23")
	}
	return u, nil
}

func startCache(c *cli.Context, p *running) error {
	cfg, mirrors, err := cacheSettings(c)
	if err != nil {
		return err
	}
	cfg.Dir, cfg.Logger = filepath.Join(p.Dir, "cache"), p.Log
	cfg.Spare = func() int64 {
		free, err := store.FreeBytes(p.Dir)
		if err != nil {
			return 0 // neither grow nor evict on a guess
		}
		return int64(min(free, math.MaxInt64/4)) - cacheLeavesFree
	}
	if cfg.Spare() < 0 && (len(mirrors) > 0 || c.String("proxy")+c.String("mirrors") != "") {
		p.Log.Warn("the web cache stores nothing on this peer until its disk has more room", "needs_free", humanize.IBytes(cacheLeavesFree))
	}
	web, err := cache.Open(p.Node, cfg)
	if err != nil {
		return err
	}
	p.OnStop(web.Close)
	p.Metrics.Cache, p.Metrics.Mirrors = web.Stats, web.MirrorStats
	p.API.HandleCache(web)
	p.Node.Report("cache_hits", func() float64 { return float64(web.Stats().Hits()) })
	p.Node.Report("cache_misses", func() float64 { return float64(web.Stats().Misses) })
	p.Node.Report("cache_bytes_saved", func() float64 { return float64(web.Stats().SavedBytes) })
	p.Node.Report("cache_bytes", func() float64 { return float64(web.Stats().StoredBytes) })
	return serveCache(c, p, web, mirrors)
}

func serveCache(c *cli.Context, p *running, web *cache.Cache, mirrors []mirrorFlag) error {
	if address := c.String("mirrors"); address != "" {
		l, err := p.Listen("mirrors", address)
		if err != nil {
			return err
		}
		web.ServeMirrors(l)
	}
	if address := c.String("proxy"); address != "" {
		l, err := p.Listen("proxy", address)
		if err != nil {
			return err
		}
		web.ServeProxy(l)
	}
	for _, m := range mirrors {
		l, err := p.Listen("mirror "+m.upstream.String(), m.address)
		if err != nil {
			return err
		}
		web.ServeMirror(l, m.upstream)
	}
	return nil
}
