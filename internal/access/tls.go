package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// serverName is what Go clients ask for, whatever address leads to the peer.
const serverName = "peer.kringle.invalid"

// Authority is a certificate authority whose key is derived from a token. So a
// client that has the token can verify the peer with nothing else, and never
// shows the token to a server that does not know it already.
type Authority struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
}

// NewAuthority derives the authority of a token.
func NewAuthority(token string) (*Authority, error) { return derive(token, peerAuthority) }

// NewRingAuthority derives the authority that vouches for all members of a ring.
func NewRingAuthority(secret string) (*Authority, error) {
	if secret == "" {
		return nil, errors.New("the ring has no authority yet")
	}
	return derive(secret, "Kringle ring authority")
}

const peerAuthority = "Kringle peer authority"

func derive(token, name string) (*Authority, error) {
	secret, err := hkdf.Key(sha256.New, []byte(token), nil, "kringle api authority 1", 32)
	if err != nil {
		return nil, err
	}
	// Below the curve's order for certain. Browsers do not take Ed25519.
	secret[0] &= 0x7f
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
	if err != nil {
		return nil, err
	}
	t := authorityTemplate(name)
	t.SerialNumber = big.NewInt(1)
	der, err := x509.CreateCertificate(rand.Reader, t, t, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &Authority{key, cert}, err
}

func authorityTemplate(name string) *x509.Certificate {
	t := template(name)
	t.IsCA, t.KeyUsage = true, x509.KeyUsageCertSign
	return t
}

// template is valid at any time: a certificate ends with its token, and a
// machine whose clock is wrong still connects.
func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		BasicConstraintsValid: true,
	}
}

// PEM returns the authority's certificate, which is no secret.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cert.Raw})
}

// Client returns settings that accept only a server that has the token.
func (a *Authority) Client() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.cert)
	return &tls.Config{RootCAs: roots, ServerName: serverName, MinVersion: tls.VersionTLS13}
}

// Server returns settings that show each client a certificate for the address
// that it reached and the name that it asked for, so no names need setting up.
// While ring returns an authority, that vouches for this one, so a client may
// trust either. ring may be nil.
func (a *Authority) Server(ring func() *Authority) *tls.Config {
	type order struct {
		name, ip string
		ring     *Authority
	}
	// A browser's exception holds for one certificate, so they are kept.
	issued, _ := lru.New[order, *tls.Certificate](64)
	get := func(hello *tls.ClientHelloInfo) (cert *tls.Certificate, err error) {
		o := order{name: hello.ServerName}
		o.ip, _, _ = net.SplitHostPort(hello.Conn.LocalAddr().String())
		if ring != nil {
			o.ring = ring()
		}
		if cert, ok := issued.Get(o); ok {
			return cert, nil
		}
		cert, err = a.issue(o.name, net.ParseIP(o.ip))
		if err == nil && o.ring != nil {
			err = o.ring.vouch(a, cert)
		}
		if err == nil {
			issued.Add(o, cert)
		}
		return cert, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: get}
}

// vouch continues the chain of a certificate that peer has issued, up to a.
func (a *Authority) vouch(peer *Authority, cert *tls.Certificate) error {
	der, err := x509.CreateCertificate(rand.Reader, authorityTemplate(peerAuthority), a.cert, peer.key.Public(), a.key)
	cert.Certificate = append(cert.Certificate, der, a.cert.Raw)
	return err
}

func (a *Authority) issue(name string, ip net.IP) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	t := template("Kringle peer")
	t.KeyUsage, t.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if name != "" {
		t.DNSNames = []string{name}
	}
	if ip != nil {
		t.IPAddresses = []net.IP{ip}
	}
	der, err := x509.CreateCertificate(rand.Reader, t, a.cert, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
