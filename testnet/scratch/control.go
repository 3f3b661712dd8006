package scratch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/server/api"
	"github.com/kringle/kringle/store"
	"github.com/kringle/kringle/testnet"
)

// Action is something that can be done to a testnet's peer.
type Action struct {
	Name, Usage string
	result      string
	do          func(r *testnet.Processes, ctx context.Context, n int) error
}

// Actions are the subcommands of "peer testnet".
var Actions = []Action{
	{"kill", "end peer N as kill -9 does", "killed", plainAction((*testnet.Processes).Kill)},
	{"stop", "have peer N hand over and exit", "stopped", plainAction((*testnet.Processes).Stop)},
	{"freeze", "halt peer N with its connections open", "frozen", plainAction((*testnet.Processes).Freeze)},
	{"start", "restart or thaw peer N; one past the last adds a peer", "running", startPeer},
}

func plainAction(do func(*testnet.Processes, int) error) func(*testnet.Processes, context.Context, int) error {
	return func(r *testnet.Processes, _ context.Context, n int) error { return do(r, n) }
}

func startPeer(r *testnet.Processes, ctx context.Context, n int) (err error) {
	if n <= r.Len() {
		return r.Start(ctx, n)
	}
	_, err = r.Add(ctx)
	return err
}

// Done is the answer to an action.
type Done struct {
	Peer  int    `json:"peer"`
	State string `json:"state"`
}

// Ask has the process that runs the testnet in dir do a to peer n.
func (a Action) Ask(ctx context.Context, dir string, n int) (done Done, err error) {
	cl, err := client.Open(filepath.Join(dir, controlDir))
	if err != nil {
		return done, err
	}
	defer cl.Close()
	err = cl.Call(ctx, http.MethodPost, fmt.Sprintf("/testnet/%s/%d", a.Name, n), nil, &done)
	if errors.Is(err, client.ErrNoPeer) {
		err = fmt.Errorf(`no testnet is running in %s; start one with "peer testnet", or name its folder with --data`, dir)
	}
	return done, err
}

func (t *Net) serve() (stop func(), err error) {
	server, err := api.New(api.Config{Token: t.Ring.Token})
	if err != nil {
		return nil, err
	}
	for _, a := range Actions {
		server.Handle("POST /testnet/"+a.Name+"/{n}", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := strconv.Atoi(r.PathValue("n"))
			api.Reply(w, Done{n, a.result}, t.do(r.Context(), a, n))
		}))
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() { _ = server.Serve(ln) }()
	stop = func() { ln.Close() }
	control, token := filepath.Join(t.Dir, controlDir), []byte(t.Ring.Token+"\n")
	if err := errors.Join(
		store.WriteFile(filepath.Join(t.Dir, access.TokenFile), token),
		store.WriteFile(filepath.Join(control, access.TokenFile), token),
		store.WriteFile(filepath.Join(control, access.URLFile), []byte(access.LocalURL(ln.Addr())+"\n")),
		t.point(),
	); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (t *Net) do(ctx context.Context, a Action, n int) error {
	last := t.Ring.Len()
	if adds := a.Name == "start" && n == last+1 && n <= MaxPeers; !adds && (n < 1 || n > last) {
		return rpc.Invalidf("this testnet has the peers 1 to %d", last)
	}
	err := a.do(t.Ring, ctx, n)
	if errors.Is(err, testnet.ErrDown) {
		return fmt.Errorf(`peer %d is down; "peer testnet start %d" starts it`, n, n)
	}
	return errors.Join(err, t.point())
}

// point makes the testnet's folder lead clients to the first peer that runs.
func (t *Net) point() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.Ring.Running() {
		if url, err := os.ReadFile(filepath.Join(t.Ring.Dir(n), access.URLFile)); err == nil {
			return store.WriteFile(filepath.Join(t.Dir, access.URLFile), url)
		}
	}
	return nil
}
