package p2p

import (
	"crypto/x509"
	"math/big"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	p2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
)

func certificateOf(id *p2ptls.Identity) [][]byte {
	config, _ := id.ConfigForPeer("")
	return config.Certificates[0].Certificate
}

func TestClocksDoNotBearOnCertificates(t *testing.T) {
	key, _, _ := crypto.GenerateEd25519Key(nil)
	ours := must(x509.ParseCertificate(certificateOf(must(newSecurity(key, nil)).identity)[0]))
	for _, year := range []int{1969, 2001, 2106, 2300} {
		clock := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		if clock.Before(ours.NotBefore) || clock.After(ours.NotAfter) {
			t.Errorf("a Host whose clock says %d would refuse this peer", year)
		}
		template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: clock, NotAfter: clock.Add(time.Hour)}
		theirs := must(p2ptls.NewIdentity(key, p2ptls.WithCertTemplate(template)))
		if err := new(secureConn).verify(certificateOf(theirs), ""); err != nil {
			t.Errorf("a Host whose clock says %d was refused: %v", year, err)
		}
	}
}
