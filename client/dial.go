package client

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/kringle/kringle/internal/access"
	"github.com/kringle/kringle/internal/p2p/quiet"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// dial returns a connection on which the token may be shown.
func (c *Client) dial(ctx context.Context, t target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.patience/2)
	defer cancel()
	conn, err := t.connect(ctx)
	if err != nil || t.url.Scheme == "http" {
		return conn, err
	}
	if t.provable {
		if proves(ctx, conn, t.token) {
			return conn, nil
		}
		// It is of the first release, or behind a port forward, or no peer. TLS will tell.
		conn.Close()
		if ctx.Err() != nil {
			return nil, t.frozen(ctx.Err())
		}
		if conn, err = t.connect(ctx); err != nil {
			return nil, err
		}
	}
	return t.secure(ctx, conn)
}

func (t target) connect(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.url.Host)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", t.noPeer(), err)
	}
	return quiet.Conn(conn), nil
}

// proves reports whether the other end of a connection on loopback knows the token.
func proves(ctx context.Context, conn net.Conn, token string) bool {
	intact := context.AfterFunc(ctx, func() { conn.Close() })
	defer intact()
	nonce := rand.Text()
	if _, err := fmt.Fprintf(conn, "GET %s?nonce=%s HTTP/1.1\r\nHost: peer\r\n\r\n", access.ProofPath, nonce); err != nil {
		return false
	}
	response, err := http.ReadResponse(bufio.NewReaderSize(io.LimitReader(conn, 4<<10), 512), nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	proof, err := io.ReadAll(response.Body)
	want := access.Proof(token, nonce, conn.LocalAddr(), conn.RemoteAddr())
	return err == nil && subtle.ConstantTimeCompare(proof, []byte(want)) == 1 && intact()
}

func (t target) secure(ctx context.Context, conn net.Conn) (net.Conn, error) {
	config, err := access.ClientTLS(t.token)
	if err == nil {
		secure := rpc.TLSClient(conn, config)
		if err = secure.HandshakeContext(ctx); err == nil {
			return secure, nil
		}
	}
	conn.Close()
	switch stranger := errors.As(err, new(*tls.CertificateVerificationError)); {
	case ctx.Err() != nil:
		return nil, t.frozen(err)
	case t.inFolder:
		return nil, fmt.Errorf("%w (what answers at %s does not know the folder's token)", t.noPeer(), t.url.Host)
	case stranger && access.IsAppToken(t.token):
		return nil, fmt.Errorf("%w: the server at %s is no member of this token's ring; check the endpoint, and that it is not a guest", kv.ErrDenied, t.url.Host)
	case stranger:
		return nil, fmt.Errorf(`%w: the server at %s does not know this token; each peer has its own, in the file "token" in its folder`,
			kv.ErrDenied, t.url.Host)
	}
	return nil, fmt.Errorf("%w: %s does not answer as a peer's API: %w", kv.ErrUnavailable, t.url.Host, err)
}

func (t target) frozen(cause error) error {
	return fmt.Errorf("%w: the peer at %s does not answer, and may be frozen: %w", kv.ErrUnavailable, t.url.Host, cause)
}
