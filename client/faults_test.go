package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/api"
	"github.com/kringle/kringle/store"
)

// scripted is a store whose calls the test answers, when and if it likes.
type scripted struct {
	kv.Database
	calls   chan func(kv.Result, error)
	written atomic.Int64
	hang    atomic.Bool
}

func (s *scripted) Submit(_ kv.Op, done func(kv.Result, error)) { s.calls <- done }

func (s *scripted) Write(ctx context.Context, _ kv.Op, r io.Reader, _ int64) (kv.Result, error) {
	if _, err := io.Copy(io.Discard, r); err != nil {
		return kv.Result{}, err
	}
	if s.written.Add(1); s.hang.Load() {
		s.calls <- func(kv.Result, error) {}
		<-ctx.Done()
	}
	return kv.Result{Version: 1}, nil
}

func (s *scripted) List(context.Context, string) iter.Seq2[kv.Entry, error] {
	return func(yield func(kv.Entry, error) bool) {
		_ = yield(kv.Entry{Key: "a"}, nil) && yield(kv.Entry{}, fmt.Errorf("%w: arc 3", kv.ErrUnavailable))
	}
}

func (s *scripted) WatchWith(ctx context.Context, _ string, _ kv.WatchOptions) iter.Seq2[kv.Event, error] {
	return func(yield func(kv.Event, error) bool) {
		if yield(kv.Event{Kind: kv.Watching}, nil) {
			<-ctx.Done()
			yield(kv.Event{}, ctx.Err())
		}
	}
}

func (s *scripted) Export(_ context.Context, w io.Writer) (kv.Totals, error) {
	_, _ = w.Write(make([]byte, 100_000))
	return kv.Totals{}, fmt.Errorf("%w: arc 3", kv.ErrUnavailable)
}

// stage is a folder with a scripted peer that can be stopped and started.
type stage struct {
	*scripted
	t      *testing.T
	dir    string
	server *api.Server
	client *Client
}

func newStage(t *testing.T) *stage {
	s := &stage{scripted: &scripted{calls: make(chan func(kv.Result, error), 4096)}, t: t, dir: t.TempDir()}
	s.client, _ = Open(s.dir)
	t.Cleanup(func() { s.client.Close() })
	s.start()
	return s
}

func (s *stage) start() {
	token, err := api.EnsureToken(s.dir)
	s.must(err)
	server, err := api.New(api.Config{Store: s.scripted, Token: token})
	s.must(err)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.must(store.WriteFile(filepath.Join(s.dir, access.URLFile), []byte(access.LocalURL(ln.Addr()))))
	go func() { _ = server.Serve(ln) }()
	s.server = server
	s.t.Cleanup(func() { s.crashServer(server) })
}

func (s *stage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) crash() {
	s.must(os.Remove(filepath.Join(s.dir, access.URLFile)))
	s.crashServer(s.server)
}

func (s *stage) crashServer(server *api.Server) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	server.Shutdown(ctx)
}

func (s *stage) submit(kind kv.Kind) <-chan error {
	outcome := make(chan error, 1)
	s.client.Submit(kv.Op{Kind: kind, Key: "k"}, func(_ kv.Result, err error) { outcome <- err })
	return outcome
}

func wantNotDone(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrUnknown) {
		t.Errorf("%s: got %v, want not done", what, err)
	}
}

func wantUnknown(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, kv.ErrUnknown) || errors.Is(err, kv.ErrUnavailable) {
		t.Errorf("%s: got %v, want outcome unknown", what, err)
	}
}

func TestRepliesFindTheirCallsInAnyOrder(t *testing.T) {
	s := newStage(t)
	const calls = 500
	var all sync.WaitGroup
	for i := range int64(calls) {
		all.Add(1)
		s.client.Submit(kv.Op{Key: "k"}, func(r kv.Result, err error) {
			defer all.Done()
			if r.Number != i || err != nil {
				t.Errorf("call %d got %d, %v", i, r.Number, err)
			}
		})
	}
	var pending []func(kv.Result, error)
	for range calls {
		pending = append(pending, <-s.calls)
	}
	for i := calls - 1; i >= 0; i-- {
		pending[i](kv.Result{Number: int64(i)}, nil)
	}
	all.Wait()
}

func TestACrashMakesOnlySentWritesUnknownAndTheClientReconnects(t *testing.T) {
	s := newStage(t)
	write, read := s.submit(kv.Put), s.submit(kv.Get)
	<-s.calls
	<-s.calls
	s.crash()
	wantUnknown(t, "a write in flight", <-write)
	wantNotDone(t, "a read in flight", <-read)
	err := <-s.submit(kv.Put)
	if wantNotDone(t, "a write with no peer", err); !errors.Is(err, ErrNoPeer) {
		t.Errorf("%v is not ErrNoPeer", err)
	}
	s.start()
	write = s.submit(kv.Put)
	(<-s.calls)(kv.Result{}, nil)
	s.must(<-write)
}

func TestAStoppingPeerFinishesWhatItStartedAndDisownsTheRest(t *testing.T) {
	s := newStage(t)
	// The peer starts 1,024 calls of a connection at a time.
	outcomes := make([]<-chan error, 4000)
	for i := range outcomes {
		outcomes[i] = s.submit(kv.Put)
	}
	first, stopped := <-s.calls, make(chan struct{})
	go func() { s.server.Shutdown(context.Background()); close(stopped) }()
	for _, err := s.client.Export(t.Context(), io.Discard); !errors.Is(err, ErrNoPeer); {
		_, err = s.client.Export(t.Context(), io.Discard)
	}
	first(kv.Result{}, nil)
	started := 1
	for running := true; running; {
		select {
		case done := <-s.calls:
			started++
			done(kv.Result{}, nil)
		case <-stopped:
			running = false
		}
	}
	for i, outcome := range outcomes {
		if err := <-outcome; i < started {
			s.must(err)
		} else {
			wantNotDone(t, "a call that was never started", err)
		}
	}
	if started == len(outcomes) {
		t.Error("the peer went on starting calls")
	}
}

func TestASilentPeerEndsEveryCall(t *testing.T) {
	s := newStage(t)
	s.client.patience = 500 * time.Millisecond
	s.hang.Store(true)
	framed := s.submit(kv.Put)
	_, streamed := s.client.Write(t.Context(), kv.Op{Key: "k"}, strings.NewReader("v"), 1)
	// On a loaded machine the patience may end before a call is even sent.
	for _, err := range []error{<-framed, streamed} {
		if len(s.calls) == 2 {
			wantUnknown(t, "a write to a silent peer", err)
		} else if err == nil {
			t.Error("a write to a silent peer succeeded")
		}
	}
}

func TestCancellingAWrite(t *testing.T) {
	s := newStage(t)
	s.hang.Store(true)
	for _, size := range []int{1, 2 << 20} {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-s.calls; cancel() }()
		_, err := s.client.Put(ctx, "k", make([]byte, size))
		if wantUnknown(t, "while under way", err); !errors.Is(err, context.Canceled) {
			t.Errorf("%v hides its cause", err)
		}
		_, err = s.client.Put(ctx, "k", make([]byte, size))
		wantNotDone(t, "before it starts", err)
	}
}

func TestAnInputThatFailsStoresNothing(t *testing.T) {
	s := newStage(t)
	errInput := errors.New("bad sector")
	for _, size := range []int64{kv.UnknownSize, 1 << 20} {
		input := io.MultiReader(bytes.NewReader(make([]byte, 300_000)), iotest.ErrReader(errInput))
		if _, err := s.client.Write(t.Context(), kv.Op{Key: "k"}, input, size); !errors.Is(err, errInput) || errors.Is(err, kv.ErrUnknown) {
			t.Errorf("size %d: %v", size, err)
		}
	}
	if _, err := s.client.Write(t.Context(), kv.Op{Key: "k"}, strings.NewReader("short"), 6); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("a short input: %v", err)
	}
	if s.server.Shutdown(t.Context()); s.written.Load() != 0 {
		t.Error("a part of a value was stored")
	}
}

func TestAStreamThatFailsMidwaySaysWhy(t *testing.T) {
	s := newStage(t)
	var keys []string
	var last error
	for e, err := range s.client.List(t.Context(), "") {
		keys, last = append(keys, e.Key), err
	}
	_, exportErr := s.client.Export(t.Context(), io.Discard)
	for _, err := range []error{last, exportErr} {
		if !errors.Is(err, kv.ErrUnavailable) || !strings.Contains(err.Error(), "arc 3") || keys[0] != "a" {
			t.Errorf("got %q, %v", keys, err)
		}
	}
}

func TestAWatchOutlastsARestartAndReportsTheGap(t *testing.T) {
	s := newStage(t)
	next, stop := iter.Pull2(s.client.Watch(t.Context(), "k", false))
	defer stop()
	for _, want := range []kv.EventKind{kv.Watching, kv.Gap, kv.Gap} {
		if e, err, _ := next(); e.Kind != want || err != nil {
			t.Fatalf("got %v, %v; want %v", e.Kind, err, want)
		}
		s.crash()
		s.start()
	}
	s.client.Close()
	if _, err, _ := next(); err == nil {
		t.Error("the watch outlived its client")
	}
}

func TestEndpoints(t *testing.T) {
	s := newStage(t)
	target, err := s.client.find()
	s.must(err)
	write := func(endpoint, token string) error {
		c, err := New(endpoint, token)
		if err == nil {
			defer c.Close()
			_, err = c.Write(t.Context(), kv.Op{Key: "k"}, strings.NewReader("v"), 1)
		}
		return err
	}
	host, wrong := target.url.Host, strings.Repeat("x", 26)
	for _, c := range []struct {
		endpoint, token string
		want            error
	}{
		{host, target.token, nil},
		{" https://" + host + "/\r\n", target.token + "\r\n", nil},
		{"http://" + host, target.token, nil},
		{host, wrong, kv.ErrDenied},
		{"http://" + host, wrong, kv.ErrDenied},
		{host, "", kv.ErrInvalid},
	} {
		if err := write(c.endpoint, c.token); !errors.Is(err, c.want) {
			t.Errorf("%q with %q: got %v, want %v", c.endpoint, c.token, err, c.want)
		}
	}
	// New dials nothing.
	for _, endpoint := range []string{"", "host", ":7421", "ftp://host:1", "http://192.0.2.1:7421"} {
		if _, err := New(endpoint, target.token); !errors.Is(err, kv.ErrInvalid) {
			t.Errorf("%q: %v", endpoint, err)
		}
	}
}

func TestAStrangerOnACrashedPeersPortNeverSeesTheToken(t *testing.T) {
	s := newStage(t)
	// The stranger passes requests on to the peer, as if that had restarted on another port.
	address, err := os.ReadFile(filepath.Join(s.dir, access.URLFile))
	s.must(err)
	peer, err := url.Parse(string(address))
	s.must(err)
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != access.ProofPath || r.Header.Get("Authorization") != "" {
			t.Errorf("the stranger got %s with %q", r.URL, r.Header.Get("Authorization"))
		}
		httputil.NewSingleHostReverseProxy(peer).ServeHTTP(w, r)
	}))
	defer stranger.Close()
	s.must(store.WriteFile(filepath.Join(s.dir, access.URLFile), []byte(stranger.URL)))
	s.client.patience = time.Second
	_, err = s.client.Status(t.Context())
	wantNotDone(t, "a request", err)
	wantNotDone(t, "a call", <-s.submit(kv.Put))
}
