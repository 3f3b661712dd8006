package rpc

import (
	"time"

	"github.com/kringle/kringle/ring"
)

// Token is an application's token in JSON.
type Token struct {
	Name     string    `json:"name"`
	Prefix   string    `json:"prefix,omitempty"`
	ReadOnly bool      `json:"read_only,omitempty"`
	KeyTTL   Duration  `json:"key_ttl,omitempty"`
	Expires  time.Time `json:"expires,omitzero"`
}

// TokenOf returns a token's JSON form.
func TokenOf(t ring.Token) Token {
	return Token{t.Name, t.Prefix, t.ReadOnly, Duration(t.KeyTTL), t.Expires}
}

// Token is the inverse of TokenOf.
func (t Token) Token() ring.Token {
	return ring.Token{Name: t.Name, Prefix: t.Prefix, ReadOnly: t.ReadOnly, KeyTTL: time.Duration(t.KeyTTL), Expires: t.Expires}
}

// Secret answers a request for a token.
type Secret struct {
	Token string `json:"token"`
}

// Tokens lists a ring's tokens.
type Tokens struct {
	Tokens []Token `json:"tokens"`
	// Authority verifies any member's certificate. It is in PEM, and empty before the first token.
	Authority string `json:"authority,omitempty"`
}
