package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"testing"
)

const token = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

func TestPastedTokens(t *testing.T) {
	for _, text := range []string{token, token + "\r\n", ` "` + token + `" `, "\ufeff" + token} {
		if got, err := CleanToken(text); got != token {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "\n", "secret", token + " " + token, token + "\r\nX-Evil: 1"} {
		if _, err := CleanToken(text); err == nil {
			t.Errorf("%q passed for a token", text)
		}
	}
}

func TestLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "127.8.8.8:1": true, "[::1]:1": true, "LocalHost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example:1": false, "": false,
	} {
		if Loopback(address) != want {
			t.Errorf("Loopback(%q) is not %t", address, want)
		}
	}
}

func handshake(t *testing.T, client *tls.Config) error {
	t.Helper()
	ln, err := tls.Listen("tcp", "127.0.0.1:0", authority(t, token).Server(nil))
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	go func() {
		if c, err := ln.Accept(); err == nil {
			_ = c.(*tls.Conn).Handshake()
			c.Close()
		}
	}()
	c, err := tls.DialWithDialer(new(net.Dialer), "tcp", ln.Addr().String(), client)
	if err == nil {
		c.Close()
	}
	return err
}

func authority(t *testing.T, token string) *Authority {
	t.Helper()
	a, err := NewAuthority(token)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestTheTokenAloneVerifiesTheServer(t *testing.T) {
	if err := handshake(t, authority(t, token).Client()); err != nil {
		t.Errorf("with the token: %v", err)
	}
	if err := handshake(t, authority(t, token+"2").Client()); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("with another token: %v", err)
	}
}

func TestACopyOfTheCAFileOutlivesRestartsAndFitsAnyName(t *testing.T) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority(t, token).PEM())
	for _, name := range []string{"", "nas.home.example"} {
		if err := handshake(t, &tls.Config{RootCAs: roots, ServerName: name}); err != nil {
			t.Errorf("as %q: %v", name, err)
		}
	}
}
