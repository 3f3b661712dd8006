package cache_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/cache/cachetest"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// world is an origin and a ring of peers that mirror it.
type world struct {
	*testing.T
	ring    cachetest.Ring
	origin  *httptest.Server
	fetches atomic.Int64
	config  cache.Config
	peers   []*peer
	client  *http.Transport
	// upstream is what new peers mirror.
	upstream string
}

type peer struct {
	*cache.Cache
	node          *cachetest.Peer
	dir           string
	mirror, proxy string
	// mirrors is the port of the ring's mirrors.
	mirrors string
}

func newWorld(t *testing.T, peers int, origin http.HandlerFunc) *world {
	// A loaded machine must not pass for a frozen home.
	w := &world{T: t, config: cache.Config{Patience: 30 * time.Second, OriginPatience: time.Minute}, client: &http.Transport{DisableCompression: true}}
	w.origin = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.fetches.Add(1)
		origin(rw, r)
	}))
	w.upstream = w.origin.URL
	t.Cleanup(w.origin.Close)
	t.Cleanup(w.client.CloseIdleConnections)
	w.grow(peers)
	return w
}

func (w *world) grow(peers int) {
	for range peers {
		w.add(ring.Member, "")
	}
}

func (w *world) add(role ring.Role, machine string) *peer {
	p := &peer{node: w.ring.Join(guid.Of(fmt.Append(nil, len(w.peers))), role), dir: w.TempDir()}
	p.node.Machine = machine
	w.start(p)
	w.peers = append(w.peers, p)
	return p
}

func (w *world) start(p *peer) { w.startOn(p, p.node) }

func (w *world) startOn(p *peer, node cache.Ring) {
	config := w.config
	config.Dir = p.dir
	p.Cache = must(cache.Open(node, config))
	w.Cleanup(p.Close)
	mirror, proxy := listen(), listen()
	p.ServeMirror(mirror, must(cache.ParseUpstream(w.upstream)))
	p.ServeProxy(proxy)
	p.ServeMirrors(listen())
	p.mirrors = "http://" + p.MirrorsAddress()
	p.mirror, p.proxy = "http://"+mirror.Addr().String(), "http://"+proxy.Addr().String()
}

// makeHome makes p the home of every URL.
func (w *world) makeHome(p *peer) {
	for _, other := range w.peers {
		other.node.Believe(p.node.ID())
	}
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type result struct {
	status int
	header http.Header
	body   string
	err    error
}

func newRequest(method, address string, headers ...string) *http.Request {
	req := must(http.NewRequest(method, address, nil))
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	return req
}

func roundTrip(t http.RoundTripper, req *http.Request) result {
	resp, err := t.RoundTrip(req)
	if err != nil {
		return result{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, resp.Header, string(body), err}
}

func (w *world) get(address string, headers ...string) result {
	return roundTrip(w.client, newRequest(http.MethodGet, address, headers...))
}

func (w *world) getVia(p *peer, address string, headers ...string) result {
	t := &http.Transport{Proxy: http.ProxyURL(must(url.Parse(p.proxy))), DisableKeepAlives: true, TLSClientConfig: w.config.TLS}
	return roundTrip(t, newRequest(http.MethodGet, address, headers...))
}

// open starts a download, and returns once its first n bytes have come.
func (w *world) open(address string, n int) (start []byte, rest io.ReadCloser) {
	resp := must(w.client.RoundTrip(newRequest(http.MethodGet, address))) //nolint:bodyclose // the caller closes it
	start = make([]byte, n)
	must(io.ReadFull(resp.Body, start))
	return start, resp.Body
}

func (w *world) expect(r result, status int, body string) {
	w.Helper()
	if r.err != nil || r.status != status || r.body != body {
		w.Errorf("got %d with %d bytes %.80q (%v), want %d with %d bytes %.80q", r.status, len(r.body), r.body, r.err, status, len(body), body)
	}
}

func (w *world) expectStatus(r result, status int) {
	w.Helper()
	w.expect(r, status, r.body)
}

func (w *world) expectHeader(r result, name, part string) {
	w.Helper()
	if got := strings.Join(r.header.Values(name), ", "); !strings.Contains(got, part) {
		w.Errorf("%s is %q, want %q in it", name, got, part)
	}
}

func (w *world) expectFetches(n int64) {
	w.Helper()
	if got := w.fetches.Load(); got != n {
		w.Errorf("the origin saw %d requests, want %d", got, n)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func inParallel(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

// serving returns an origin with one body and these headers.
func serving(body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w, headers...)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
	}
}

func setHeaders(w http.ResponseWriter, headers ...string) {
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		w.Header().Add(name, value)
	}
}

const (
	anHour = "Cache-Control: max-age=3600"
	// expired makes a response with anHour arrive stale.
	expired = "Age: 3700"
)

func noise(n int) string {
	data := make([]byte, n)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return string(data)
}

// gate holds an origin back.
type gate chan struct{}

func (g gate) wait(r *http.Request) {
	select {
	case <-g:
	case <-r.Context().Done():
	}
}

// halting returns an origin that waits at the gate half way through the body.
func halting(body string, g gate, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w, headers...)
		_, _ = io.WriteString(w, body[:len(body)/2])
		w.(http.Flusher).Flush()
		g.wait(r)
		_, _ = io.WriteString(w, body[len(body)/2:])
	}
}

func lengthOf(body string) string { return fmt.Sprint("Content-Length: ", len(body)) }

// pretend makes each host name seem to be at an address. Whatever is dialled,
// the connection goes to the world's own origin.
func (w *world) pretend(hosts map[string]string) {
	w.config.Dial = func(ctx context.Context, address string, check func(netip.Addr) error) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		addr := netip.MustParseAddr(hosts[host])
		if err := check(addr); err != nil {
			return nil, err
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", w.origin.Listener.Addr().String())
		return pretendConn{conn, addr}, err
	}
}

type pretendConn struct {
	net.Conn
	addr netip.Addr
}

func (c pretendConn) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.addr, 80))
}

// from calls a handler as a client at the address would.
func from(client string, h http.Handler, method, target string) result {
	req, recorder := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	req.RemoteAddr = net.JoinHostPort(client, "4000")
	h.ServeHTTP(recorder, req)
	return result{recorder.Code, recorder.Header(), recorder.Body.String(), nil}
}

// tap records all that passes between peers.
func (w *world) tap() (carried func(text string) bool) {
	var mu sync.Mutex
	var traffic []byte
	w.ring.Tap(func(data []byte) {
		mu.Lock()
		defer mu.Unlock()
		traffic = append(traffic, data...)
	})
	return func(text string) bool {
		mu.Lock()
		defer mu.Unlock()
		return bytes.Contains(traffic, []byte(text))
	}
}

func (w *world) head(address string, headers ...string) result {
	return roundTrip(w.client, newRequest(http.MethodHead, address, headers...))
}

// addMirror adds a mirror to the ring, by default of the world's upstream.
func (w *world) addMirror(m cache.Mirror) {
	m.URL = cmp.Or(m.URL, w.upstream)
	must(w.peers[0].AddMirror(w.Context(), m, true))
}

// guest adds a guest, and returns once it is connected.
func (w *world) guest(role ring.Role) *peer {
	p := w.add(role, "")
	eventually(w, "the guest is connected", func() bool {
		_, err := p.ListMirrors(w.Context())
		return err == nil
	})
	return p
}

// changing is an origin that a test can replace.
type changing struct {
	now atomic.Pointer[http.HandlerFunc]
}

func (c *changing) to(h http.HandlerFunc) { c.now.Store(&h) }

func (c *changing) serve(w http.ResponseWriter, r *http.Request) { (*c.now.Load())(w, r) }

func changingWorld(t *testing.T, peers int, first http.HandlerFunc) (*world, *changing) {
	origin := new(changing)
	origin.to(first)
	return newWorld(t, peers, origin.serve), origin
}

func answering(status int, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		setHeaders(w, headers...)
		w.WriteHeader(status)
	}
}

// diary is what a peer logs.
type diary struct {
	mu   sync.Mutex
	text strings.Builder
}

func (d *diary) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text.Write(p)
}

func (d *diary) count(part string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Count(d.text.String(), part)
}

func (w *world) keepDiary() *diary {
	d := new(diary)
	w.config.Logger = slog.New(slog.NewTextHandler(d, nil))
	return d
}
