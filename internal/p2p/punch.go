package p2p

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/ring"
)

// Two members that share a relayed link tell each other their outside addresses,
// and dial them at the same moment. Each NAT then takes the other's packet for
// the answer to its own. That fails if a NAT picks a new port for each
// destination, and the link stays relayed.
const (
	punchService = "kringle/punch"
	// directWait is how long a plain dial gets before each punch. It succeeds
	// where only one of the two is behind NAT, or both are behind the same.
	directWait = 2 * time.Second
	// The pause between tries grows from the first to the last.
	firstPunchPause = time.Second
	lastPunchPause  = 10 * time.Minute
	// outsideTTL is how long a NAT is trusted to keep an unused mapping.
	outsideTTL = 2 * time.Second
)

// goDirect tries to give a relayed link a connection of its own, until it has one.
func (t *Transport) goDirect(l *link, c *connection) {
	leads := t.cfg.Identity.Role() == ring.Member && t.self.Less(l.peer)
	// The roles in TLS take turns. If one dial reaches the other's listener, only one choice works.
	isClient := true
	for pause := firstPunchPause; t.stillRelayed(l); pause = min(3*pause, lastPunchPause) {
		t.dialPlainly(l, c)
		if leads && t.stillRelayed(l) {
			t.log.Debug("tried to punch", "peer", l.peer, "err", t.leadPunch(l, isClient))
			isClient = !isClient
		}
		sleep(l.ctx, pause)
	}
}

func (t *Transport) stillRelayed(l *link) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return l.ctx.Err() == nil && l.conn.way == ring.Relayed
}

func (t *Transport) dialPlainly(l *link, c *connection) {
	a := t.book.get(l.peer).record
	if a == nil {
		return
	}
	l.straightening.Lock()
	defer l.straightening.Unlock()
	ctx, cancel := context.WithTimeout(l.ctx, directWait+2*c.took)
	defer cancel()
	t.forgetAddresses(hostOf(a))
	if conn, err := t.dialDirect(ctx, hostOf(a), directAddresses(a)...); err == nil {
		_ = t.shakeHands(conn)
	}
}

func (t *Transport) leadPunch(l *link, isClient bool) error {
	l.straightening.Lock()
	defer l.straightening.Unlock()
	s, err := t.Open(l.ctx, l.peer, punchService)
	if err != nil {
		return err
	}
	defer s.Close()
	theirs, err := t.swapOutside(l, s)
	if err != nil {
		return err
	}
	signal := []byte{0}
	if isClient {
		signal[0] = 1
	}
	// The signal goes there, back and there again. Then both dial.
	sent := time.Now()
	if _, err := s.Write(signal); err != nil {
		return err
	}
	if _, err := io.ReadFull(s, signal); err != nil {
		return err
	}
	oneWay := time.Since(sent) / 2
	if _, err := s.Write(signal); err != nil {
		return err
	}
	sleep(l.ctx, oneWay)
	return t.punch(l, theirs, isClient)
}

func (t *Transport) followPunch(from ring.Caller, s ring.Stream) {
	t.mu.Lock()
	l := t.openLink(from.ID)
	t.mu.Unlock()
	if l == nil {
		return
	}
	l.straightening.Lock()
	defer l.straightening.Unlock()
	theirs, err := t.swapOutside(l, s)
	signal := []byte{0}
	if err == nil {
		_, err = io.ReadFull(s, signal)
	}
	if err == nil {
		_, err = s.Write(signal)
	}
	if err == nil {
		_, err = io.ReadFull(s, signal)
	}
	if err == nil {
		err = t.punch(l, theirs, signal[0] == 0)
	}
	t.log.Debug("tried to punch", "peer", l.peer, "err", err)
}

// swapOutside tells the other side this peer's outside address, and returns the other's.
func (t *Transport) swapOutside(l *link, s ring.Stream) (string, error) {
	_ = s.SetDeadline(time.Now().Add(2 * handshakeTimeout))
	own, err := t.outsideAddress(l.ctx)
	if err != nil {
		return "", err
	}
	if err := codec.WriteFrame(s, []byte(own)); err != nil {
		return "", err
	}
	theirs, err := codec.ReadFrame(s, maxMultiaddr)
	return string(theirs), err
}

func (t *Transport) punch(l *link, outside string, isClient bool) error {
	t.mu.Lock()
	l.punching = true
	id := l.conn.ends.RemotePeer()
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.punching = false
	}()
	ctx, cancel := context.WithTimeout(l.ctx, connectTimeout+directWait)
	defer cancel()
	t.forgetAddresses(id)
	conn, err := t.dialDirect(network.WithSimultaneousConnect(ctx, isClient, "punch"), id, outside)
	if err != nil {
		return err
	}
	return t.shakeHands(conn)
}

// outside is the address that a NAT last gave to the port that this peer listens on.
type outside struct {
	sync.Mutex
	multiaddr string
	seen      time.Time
}

// outsideAddress asks a relay where a connection from this peer's port comes from.
func (t *Transport) outsideAddress(ctx context.Context) (string, error) {
	var relay *connection
	t.mu.Lock()
	for _, l := range t.links {
		if l.relays {
			relay = l.conn
		}
	}
	t.mu.Unlock()
	if relay == nil {
		return "", errors.New("this peer has no relay")
	}
	if t.cfg.Host != nil {
		// libp2p's own TCP makes every connection from that port.
		return relay.hello.Observed, nil
	}
	t.outside.Lock()
	defer t.outside.Unlock()
	if time.Since(t.outside.seen) > outsideTTL {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout+directWait)
		defer cancel()
		// The multiaddr that was dialled may hold a name.
		at, err := parseEndpoint(relay.raw.RemoteAddr().String())
		if err != nil {
			return "", err
		}
		c, err := t.visitor.visit(network.WithSimultaneousConnect(ctx, true, "observe"), at.multiaddr())
		if err != nil {
			return "", err
		}
		c.close()
		t.outside.multiaddr, t.outside.seen = c.hello.Observed, time.Now()
	}
	return t.outside.multiaddr, nil
}
