package cache

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/ring"
)

// pasted is what comes along with a URL that was copied from somewhere.
const pasted = " \t\r\n\"'<>"

const (
	maxUpstream = 1024
	maxAlso     = 16
)

var mirrorName = regexp.MustCompile(`^[a-z0-9]+([._-][a-z0-9]+)*$`)

// Mirror is one of the ring's mirrors.
type Mirror struct {
	// Name starts its paths. A well-known one needs no URL.
	Name string `json:"name"`
	URL  string `json:"url,omitempty"`
	// Also lists the second hosts, where the upstream's indexes say that files lie.
	Also []string `json:"also,omitempty"`
	// Tool says which clients `peer mirror env` points at it: one of Tools.
	Tool string `json:"tool,omitempty"`
	// Login is the Authorization header that the upstream wants, and CA the
	// certificates that vouch for it, in PEM. Neither is ever read back:
	// HasLogin and HasCA stand for them.
	Login    string `json:"login,omitempty"`
	CA       string `json:"ca,omitempty"`
	HasLogin bool   `json:"has_login,omitempty"`
	HasCA    bool   `json:"has_ca,omitempty"`
	// MaxAge, if above zero, is the greatest age of an index.
	MaxAge time.Duration `json:"max_age_ns,omitempty"`
	// AlwaysStandIn serves a copy while the origin fails or answers 403, even if
	// the origin forbade that.
	AlwaysStandIn bool `json:"always_stand_in,omitempty"`
	// ShareWithAll gives what Login fetched to cache-only guests too, and to
	// clients beyond loopback.
	ShareWithAll bool `json:"share_with_all,omitempty"`
}

// WellKnown lists the names of mirrors that need no URL.
func WellKnown() []string { return ecosystem.Names() }

// Tools lists the values of a Mirror's Tool.
func Tools() []string { return ecosystem.Tools() }

// ParseUpstream reads the URL that a mirror is to stand for.
func ParseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(strings.Trim(text, pasted))
	switch {
	case err == nil && u.User != nil:
		return nil, fmt.Errorf("%s has a password: let each client send its own, or use `peer mirror add --login-stdin`", origin.Redacted(u.String()))
	case err != nil || !fetchable(u) || u.RawQuery != "" || u.Fragment != "" || origin.Climbs(u) || len(text) > maxUpstream:
		return nil, fmt.Errorf("%.200q is not an upstream: give a URL such as https://registry.npmjs.org, with no query", origin.Redacted(text))
	}
	return url.Parse(strings.TrimRight(canonical(u), "/?"))
}

func (m Mirror) hosts() []string { return append([]string{m.URL}, m.Also...) }
func (m Mirror) shown() string   { return origin.Redacted(m.URL) }

// restricted reports whether what the mirror fetched is for some only.
func (m *Mirror) restricted() bool { return m.HasLogin && !m.ShareWithAll }

func (m *Mirror) opensTo(role ring.Role) bool { return !m.restricted() || role.Includes(ring.ReadOnly) }

// needsMember reports whether a guest cannot fetch for itself.
func (m *Mirror) needsMember() bool { return m.HasLogin || m.HasCA }

// toldTo returns what a peer of that role may know of the mirror.
func (m Mirror) toldTo(role ring.Role) Mirror {
	if !m.opensTo(role) {
		return Mirror{Name: m.Name, HasLogin: true}
	}
	m.Login, m.CA = "", ""
	return m
}

// addKnown adds the tool and the second hosts of a well-known upstream.
func (m *Mirror) addKnown() {
	tool, hosts := ecosystem.KnownAt(m.URL)
	m.Tool = cmp.Or(m.Tool, tool)
	for _, host := range hosts {
		m.addHost(host)
	}
}

func (m *Mirror) addHost(host string) {
	if !slices.Contains(m.hosts(), host) {
		m.Also = append(m.Also, host)
	}
}

// complete checks a mirror as a user gave it, and fills in what follows from it.
func (m *Mirror) complete() error {
	m.Name, m.Tool = strings.ToLower(strings.Trim(m.Name, pasted+"/")), strings.ToLower(strings.TrimSpace(m.Tool))
	tool, known := ecosystem.Known(m.Name)
	switch {
	case !mirrorName.MatchString(m.Name) || len(m.Name) > 64:
		return errors.New("a mirror's name has up to 64 letters and digits, with single dots or dashes between them; the URL comes after it")
	case m.Name == "v2" || m.Name == proxyLabel || m.Name == otherLabel:
		return fmt.Errorf("the name %q is taken by the cache itself; choose another", m.Name)
	case m.URL == "" && known == nil:
		return fmt.Errorf("give the URL of %q; only these names need none: %s", m.Name, strings.Join(WellKnown(), ", "))
	case m.Tool != "" && !slices.Contains(Tools(), m.Tool):
		return fmt.Errorf("%.64q is not a tool: give one of %s", m.Tool, strings.Join(Tools(), ", "))
	case m.MaxAge < 0 || len(m.Also) > maxAlso:
		return fmt.Errorf("a mirror has at most %d second hosts, and a greatest age that is not negative", maxAlso)
	case m.URL == "":
		m.URL = known[0]
	}
	m.Tool = cmp.Or(m.Tool, tool)
	if err := m.completeHosts(); err != nil {
		return err
	}
	return m.completeSecrets()
}

func (m *Mirror) completeHosts() error {
	given := m.hosts()
	m.Also = nil
	for i, text := range given {
		u, err := ParseUpstream(text)
		if err != nil {
			return err
		}
		if i == 0 {
			m.URL = u.String()
		}
		m.addHost(u.String())
	}
	// People copy the URL of pip's index, and its files lie beside it.
	if parent, ok := strings.CutSuffix(m.URL, "/simple"); ok {
		m.addHost(parent)
		_, hosts := ecosystem.KnownAt(parent)
		for _, host := range hosts {
			m.addHost(host)
		}
	}
	m.addKnown()
	return nil
}

func (m *Mirror) completeSecrets() error {
	m.Login = strings.TrimSpace(m.Login)
	if name, value, ok := strings.Cut(m.Login, ":"); ok && strings.EqualFold(name, "Authorization") {
		m.Login = strings.TrimSpace(value)
	}
	m.HasLogin, m.HasCA = m.Login != "", m.CA != ""
	switch {
	case !httpguts.ValidHeaderFieldValue(m.Login):
		return errors.New(`the login must be one line, the value of an Authorization header, such as "Bearer TOKEN"`)
	case m.HasCA && !x509.NewCertPool().AppendCertsFromPEM([]byte(m.CA)):
		return errors.New("the CA holds no certificate: give a file in PEM, with a line BEGIN CERTIFICATE")
	case strings.Contains(m.CA, "PRIVATE KEY"):
		return errors.New("the CA holds a private key: give only the certificates")
	}
	return nil
}
