// Package access is how a client finds a peer's API and how the two trust each
// other: the token, the address in the peer's folder, and TLS made of the token.
package access

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// The files in a peer's folder that clients read.
const (
	TokenFile = "token"
	// URLFile holds the API's URL while the peer runs.
	URLFile = "api"
	// CAFile verifies the peer's certificates, for clients in other languages.
	CAFile = "ca.pem"
)

// The certificate lets anyone test guesses at the token, so it must be long.
const minToken = 20

// CleanToken returns a token without what pasting adds around it.
func CleanToken(text string) (string, error) {
	token := strings.Trim(text, " \t\r\n\"'\ufeff\u00a0")
	if len(token) < minToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("a token is one word of at least %d ASCII characters", minToken)
	}
	return token, nil
}

// ReadToken returns the token of the peer in dir.
func ReadToken(dir string) (string, error) {
	path := filepath.Join(dir, TokenFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	token, err := CleanToken(string(text))
	if err != nil {
		return "", fmt.Errorf("%s: %w; delete the file and restart the peer to get a new one", path, err)
	}
	return token, nil
}

// Loopback reports whether HOST:PORT can be reached only from this machine.
func Loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// LocalURL is the URL by which this machine reaches an API that listens on addr.
func LocalURL(addr net.Addr) string {
	host, port, _ := net.SplitHostPort(addr.String())
	switch {
	case Loopback(addr.String()):
		return "http://" + addr.String()
	case net.ParseIP(host).IsUnspecified():
		host = "127.0.0.1"
	}
	return "https://" + net.JoinHostPort(host, port)
}
