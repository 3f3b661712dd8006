package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// demoCache downloads one file through the proxies of several peers, from an
// origin on loopback that stays up as long as the testnet.
func demoCache(d *demo) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var fetches atomic.Int64
	content := make([]byte, 1<<20)
	origin := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		w.Header().Set("Cache-Control", "max-age=86400")
		_, _ = w.Write(content)
	})}
	go func() { _ = origin.Serve(l) }()
	context.AfterFunc(d.Ctx, func() { origin.Close() })

	file, proxy, peers := "http://"+l.Addr().String()+"/file", "", min(3, d.Ring.Len())
	fmt.Fprintf(d.Out, "\nDownloaded a file of %s through the proxies of %s:\n", humanize.IBytes(uint64(len(content))), counted(peers, "peer"))
	for n := 1; n <= peers; n++ {
		status, err := d.Ring.Client(n).Status(d.Ctx)
		if err != nil {
			return err
		}
		proxy = status.Services["proxy"]
		outcome, err := downloadThrough(d.Ctx, proxy, file)
		if err != nil {
			return err
		}
		fmt.Fprintf(d.Out, "  peer %d\tCache-Status: %s\n", n, outcome)
	}
	fmt.Fprintf(d.Out, "The origin saw %s.\n", counted(fetches.Load(), "request"))
	d.Try(fmt.Sprintf("curl -sS -D - -o /dev/null --noproxy '' --proxy %s %s", proxy, file), "download through the web cache")
	d.Try(d.Peer(1)+" cache stats", "see what the cache saved")
	return nil
}

// downloadThrough returns the response's Cache-Status.
func downloadThrough(ctx context.Context, proxy, file string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, file, nil)
	if err != nil {
		return "", err
	}
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: proxy}), DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the proxy at %s answered %s", proxy, resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Header.Get("Cache-Status"), err
}
