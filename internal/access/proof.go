package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
)

// ProofPath takes a nonce, and answers with a Proof.
const ProofPath = "/v1/proof"

// Proof shows that a server knows the token. It names both ends of one connection, so
// another program cannot pass on the proof of the real peer. On loopback, where nobody can
// listen in or break in, that is all that TLS would add.
func Proof(token, nonce string, client, server net.Addr) string {
	mac := hmac.New(sha256.New, []byte(token))
	fmt.Fprintf(mac, "kringle api proof 1\n%s\n%s\n%s", client, server, nonce)
	return hex.EncodeToString(mac.Sum(nil))
}
