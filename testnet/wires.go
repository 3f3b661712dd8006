package testnet

import (
	"context"
	"net"
	"path"
	"sync"
	"sync/atomic"
)

// wires is the network of a Local. Every connection has a dialling end, so
// holding that end holds both directions.
type wires struct {
	// count lets a ring with no frozen peer skip the lock.
	count atomic.Int32

	mu     sync.Mutex
	byPort map[string]int
	// thaws holds, for each frozen peer, a channel that its thaw closes.
	thaws map[int]chan struct{}
}

func (w *wires) listens(peer int, multiaddrs []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byPort == nil {
		w.byPort, w.thaws = map[string]int{}, map[int]chan struct{}{}
	}
	for _, m := range multiaddrs {
		w.byPort[path.Base(m)] = peer
	}
}

func (w *wires) set(peer int, frozen bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if thaw := w.thaws[peer]; frozen && thaw == nil {
		w.thaws[peer] = make(chan struct{})
	} else if !frozen && thaw != nil {
		close(thaw)
		delete(w.thaws, peer)
	}
	w.count.Store(int32(len(w.thaws)))
}

func (w *wires) frozen(peer int) bool { return w.obstacle(peer, "") != nil }

// obstacle returns what to wait for before a peer may talk to a port, or nil.
func (w *wires) obstacle(from int, port string) <-chan struct{} {
	if w.count.Load() == 0 {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if to, known := w.byPort[port]; known && w.thaws[to] != nil {
		return w.thaws[to]
	}
	return w.thaws[from]
}

func (w *wires) dialer(from int) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		_, port, _ := net.SplitHostPort(address)
		return &heldConn{TCPConn: conn.(*net.TCPConn), wires: w, from: from, port: port, closed: make(chan struct{})}, nil
	}
}

// heldConn is a connection that stands still while either end is frozen.
type heldConn struct {
	*net.TCPConn
	wires  *wires
	from   int
	port   string
	once   sync.Once
	closed chan struct{}
}

func (c *heldConn) wait() error {
	for thaw := c.wires.obstacle(c.from, c.port); thaw != nil; thaw = c.wires.obstacle(c.from, c.port) {
		select {
		case <-thaw:
		case <-c.closed:
			return net.ErrClosed
		}
	}
	return nil
}

func (c *heldConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if err := c.wait(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *heldConn) Write(p []byte) (int, error) {
	if err := c.wait(); err != nil {
		return 0, err
	}
	return c.TCPConn.Write(p)
}

func (c *heldConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.TCPConn.Close()
}
