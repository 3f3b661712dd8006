package client

import (
	"context"
	"net/http"
	"unicode/utf8"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
)

// CreateToken returns the secret of a new token for an application, which works on
// every member. The secret cannot be had again.
func (c *Client) CreateToken(ctx context.Context, t ring.Token) (string, error) {
	if !utf8.ValidString(t.Prefix) {
		return "", rpc.Invalidf("a token's prefix must be UTF-8")
	}
	var secret rpc.Secret
	err := c.Call(ctx, http.MethodPost, "/v1/tokens", rpc.TokenOf(t), &secret)
	return secret.Token, err
}

// Tokens lists the applications' tokens, the oldest first.
func (c *Client) Tokens(ctx context.Context) (list []ring.Token, err error) {
	reply, err := fetch[rpc.Tokens](ctx, c, "/v1/tokens")
	for _, t := range reply.Tokens {
		list = append(list, t.Token())
	}
	return list, err
}

// RingAuthority returns, in PEM, the certificate that verifies every member's API and
// Redis port. It is empty until the first token is created.
func (c *Client) RingAuthority(ctx context.Context) (string, error) {
	reply, err := fetch[rpc.Tokens](ctx, c, "/v1/tokens")
	return reply.Authority, err
}

// RevokeToken ends a token, and its connections.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	path, err := keyPath("/v1/tokens/", name)
	if err != nil {
		return err
	}
	return c.Call(ctx, http.MethodDelete, path, nil, nil)
}
