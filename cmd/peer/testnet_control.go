package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/server/api"
	"github.com/kringle/kringle/store"
	"github.com/kringle/kringle/testnet"
)

// action is something that can be done to a testnet's peer.
type action struct {
	name, usage, result string
	do                  func(r *testnet.Processes, ctx context.Context, n int) error
}

var actions = []action{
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

// actionDone is the answer to an action.
type actionDone struct {
	Peer  int    `json:"peer"`
	State string `json:"state"`
}

func controlCommands() (cmds []*cli.Command) {
	for _, a := range actions {
		cmds = append(cmds, &cli.Command{Name: a.name, ArgsUsage: "N", Usage: a.usage, Flags: []cli.Flag{jsonFlag()}, Action: a.ask})
	}
	return cmds
}

// ask has the process that runs the testnet do a.
func (a action) ask(c *cli.Context) error {
	n, err := strconv.Atoi(c.Args().First())
	if err != nil {
		return usageErrorf("N is a peer's number, counted from 1, not %q", c.Args().First())
	}
	dir, err := testnetDir(c)
	if err != nil {
		return err
	}
	cl, err := client.Open(filepath.Join(dir, controlDir))
	if err != nil {
		return err
	}
	defer cl.Close()
	var done actionDone
	switch err := cl.Call(c.Context, http.MethodPost, fmt.Sprintf("/testnet/%s/%d", a.name, n), nil, &done); {
	case errors.Is(err, client.ErrNoPeer):
		return fmt.Errorf(`no testnet is running in %s; start one with "peer testnet", or name its folder with --data`, dir)
	case errors.Is(err, kv.ErrInvalid):
		return usageError{err}
	case err != nil:
		return err
	}
	return report(c, done, func(w io.Writer) { fmt.Fprintf(w, "Peer %d is %s.\n", done.Peer, done.State) })
}

// controller carries out actions in the process that runs the testnet.
type controller struct {
	dir  string
	ring *testnet.Processes
	mu   sync.Mutex
}

func (t *controller) serve() (stop func(), err error) {
	server, err := api.New(api.Config{Token: t.ring.Token})
	if err != nil {
		return nil, err
	}
	for _, a := range actions {
		server.Handle("POST /testnet/"+a.name+"/{n}", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := strconv.Atoi(r.PathValue("n"))
			api.Reply(w, actionDone{n, a.result}, t.do(r.Context(), a, n))
		}))
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() { _ = server.Serve(ln) }()
	stop = func() { ln.Close() }
	control, token := filepath.Join(t.dir, controlDir), []byte(t.ring.Token+"\n")
	if err := errors.Join(
		store.WriteFile(filepath.Join(t.dir, access.TokenFile), token),
		store.WriteFile(filepath.Join(control, access.TokenFile), token),
		store.WriteFile(filepath.Join(control, access.URLFile), []byte(access.LocalURL(ln.Addr())+"\n")),
		t.point(),
	); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (t *controller) do(ctx context.Context, a action, n int) error {
	last := t.ring.Len()
	if adds := a.name == "start" && n == last+1 && n <= maxTestnet; !adds && (n < 1 || n > last) {
		return rpc.Invalidf("this testnet has the peers 1 to %d", last)
	}
	err := a.do(t.ring, ctx, n)
	if errors.Is(err, testnet.ErrDown) {
		return fmt.Errorf(`peer %d is down; "peer testnet start %d" starts it`, n, n)
	}
	return errors.Join(err, t.point())
}

// point makes the testnet's folder lead clients to the first peer that runs.
func (t *controller) point() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.ring.Running() {
		if url, err := os.ReadFile(filepath.Join(t.ring.Dir(n), access.URLFile)); err == nil {
			return store.WriteFile(filepath.Join(t.dir, access.URLFile), url)
		}
	}
	return nil
}
