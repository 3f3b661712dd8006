package access

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base32"
	"errors"
	"strings"
)

// An application's token is appPrefix and then, in base 32, the pin of its ring's
// authority and a secret. By the pin a client can verify any member of the ring.
const (
	appPrefix  = "kringle-app-"
	pinSize    = 15
	secretSize = 20
)

var appEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// Pin identifies an authority by its public key.
type Pin [pinSize]byte

func pinOf(cert *x509.Certificate) Pin {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return Pin(sum[:pinSize])
}

// Pin returns the authority's pin.
func (a *Authority) Pin() Pin { return pinOf(a.cert) }

// NewAppToken draws a token for the ring whose authority this is.
func (a *Authority) NewAppToken() string {
	pin, secret := a.Pin(), make([]byte, secretSize)
	_, _ = rand.Read(secret)
	return appPrefix + strings.ToLower(appEncoding.EncodeToString(append(pin[:], secret...)))
}

// AppToken is what may be known of an application's token without knowing it.
type AppToken struct {
	Pin  Pin
	Hash [sha256.Size]byte
}

// IsAppToken reports whether text is meant for an application's token, whole or not.
func IsAppToken(text string) bool { return strings.HasPrefix(strings.ToLower(text), appPrefix) }

// ParseAppToken reads a token in either letter case.
func ParseAppToken(text string) (AppToken, error) {
	if !IsAppToken(text) || len(text) < len(appPrefix) {
		return AppToken{}, errors.New("this is not an application's token")
	}
	raw, err := appEncoding.DecodeString(strings.ToUpper(text[len(appPrefix):]))
	if err != nil || len(raw) != pinSize+secretSize {
		return AppToken{}, errors.New(`the token is cut or damaged; copy the whole line that "peer token create" printed`)
	}
	return AppToken{Pin(raw[:pinSize]), sha256.Sum256(raw)}, nil
}

// ClientTLS returns settings that accept only a server to which the token may be shown.
func ClientTLS(token string) (*tls.Config, error) {
	if !IsAppToken(token) {
		authority, err := NewAuthority(token)
		if err != nil {
			return nil, err
		}
		return authority.Client(), nil
	}
	app, err := ParseAppToken(token)
	return &tls.Config{
		ServerName: serverName, MinVersion: tls.VersionTLS13,
		// The usual check needs the root in advance, and the token has only its pin.
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does that check.
		VerifyConnection:   func(s tls.ConnectionState) error { return app.Pin.verify(s.PeerCertificates) },
	}, err
}

// verify wants a chain to the pinned key. TLS has refused an empty one already.
func (p Pin) verify(chain []*x509.Certificate) error {
	options := x509.VerifyOptions{DNSName: serverName, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		if pinOf(cert) == p {
			options.Roots.AddCert(cert)
		} else {
			options.Intermediates.AddCert(cert)
		}
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
