package origin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/kringle/kringle/cache/internal/rules"
)

// Image is what a URL names in a container registry, or the zero value.
type Image struct {
	// Repository is the URL up to and including the image's name.
	Repository string
	// Registry is the URL before /v2/.
	Registry string
	// Kind is "blobs", "manifests", "tags" or "referrers".
	Kind string
	// Reference is the tag or digest.
	Reference string
	// Digest is set if the URL names content by its hash.
	Digest string
}

var (
	imageURL = regexp.MustCompile(`^(([^?]*?)/v2/[^?]+)/(blobs|manifests|tags|referrers)/([^/?]+)(\?.*)?$`)
	colons   = strings.NewReplacer("%3A", ":", "%3a", ":")
	digest   = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)
	})
)

// ImageOf reads a URL of the OCI distribution API.
func ImageOf(address string) Image {
	if !strings.Contains(address, "/v2/") {
		return Image{}
	}
	m := imageURL.FindStringSubmatch(address)
	if m == nil {
		return Image{}
	}
	image := Image{Repository: m[1], Registry: m[2], Kind: m[3], Reference: colons.Replace(m[4])}
	if IsDigest(image.Reference) && image.Kind != "referrers" {
		image.Digest = image.Reference
	}
	return image
}

// IsDigest reports whether text is a digest that we can check.
func IsDigest(text string) bool { return digest().MatchString(text) }

// IsTag reports whether the image is a manifest under a name that can move.
func (i Image) IsTag() bool { return i.Kind == "manifests" && i.Digest == "" }

// Challenge returns the parameters of a 401's Bearer challenge, if it has one.
func Challenge(resp *Response) (parameters map[string]string, ok bool) {
	if resp.Status != http.StatusUnauthorized {
		return nil, false
	}
	for _, line := range resp.Header["Www-Authenticate"] {
		if scheme, rest, _ := strings.Cut(line, " "); strings.EqualFold(scheme, "Bearer") {
			parameters = map[string]string{}
			for member := range rules.Members([]string{rest}) {
				name, value, _ := strings.Cut(member, "=")
				parameters[strings.ToLower(name)] = strings.Trim(value, `"`)
			}
			return parameters, parameters["realm"] != ""
		}
	}
	return nil, false
}

// token is the right to pull from one repository.
type token struct {
	authorization string
	scope         Scope
	expires       time.Time
}

type tokens struct{ *lru.Cache[string, token] }

func newTokens() tokens {
	cache, _ := lru.New[string, token](1024) // fails only for a size below 1
	return tokens{cache}
}

// authorized is send, with the mirror's login or a registry's token if one is due.
func (c *Client) authorized(ctx context.Context, r Request) (*Response, error) {
	if r.Header["Authorization"] != nil {
		return c.send(ctx, r)
	}
	login := r.Access.loginFor(r.URL)
	if r.Image.Repository == "" {
		return c.sendWith(ctx, r, token{authorization: login})
	}
	// A token that a login earned must not serve those without one.
	holder := r.Image.Repository + " " + login
	t, _ := c.tokens.Get(holder)
	if t.scope > r.Clearance || time.Now().After(t.expires) {
		t = token{authorization: login}
	}
	resp, err := c.sendWith(ctx, r, t)
	if err != nil {
		return nil, err
	}
	challenge, ok := Challenge(resp)
	if !ok {
		return resp, nil
	}
	t, err = c.fetchToken(ctx, r, challenge, login)
	if err == nil && t.authorization == "" {
		return resp, nil // no anonymous access: the challenge is for the client
	}
	discard(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("asking for a registry token: %w", err)
	}
	c.tokens.Add(holder, t)
	return c.sendWith(ctx, r, t)
}

func (c *Client) sendWith(ctx context.Context, r Request, t token) (*Response, error) {
	if t.authorization != "" {
		header := http.Header{"Authorization": {t.authorization}}
		maps.Copy(header, r.Header)
		r.Header = header
	}
	resp, err := c.send(ctx, r)
	if err == nil {
		resp.Scope = max(resp.Scope, t.scope)
	}
	return resp, err
}

// fetchToken returns the zero token if the realm turns us away.
func (c *Client) fetchToken(ctx context.Context, r Request, challenge map[string]string, login string) (token, error) {
	realm, err := url.Parse(challenge["realm"])
	if err != nil {
		return token{}, err
	}
	query := realm.Query()
	for _, name := range []string{"service", "scope"} {
		if value := challenge[name]; value != "" {
			query.Set(name, value)
		}
	}
	realm.RawQuery = query.Encode()
	header := http.Header{"User-Agent": {"kringle"}, "Via": r.Header["Via"]}
	if login != "" && (realm.Scheme == "https" || r.URL.Scheme != "https") {
		header.Set("Authorization", login)
	}
	resp, err := c.Do(ctx, Request{Method: http.MethodGet, URL: realm, Header: header, Clearance: r.Clearance, Access: r.Access, Follow: true})
	if err != nil {
		return token{}, err
	}
	defer resp.Body.Close()
	switch {
	case Failed(resp.Status):
		return token{}, fmt.Errorf("%s answered %d", realm.Host, resp.Status)
	case resp.Status != http.StatusOK:
		return token{}, nil
	}
	grant := struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
		ExpiresIn   int32  `json:"expires_in"`
	}{ExpiresIn: 60}
	if err := json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&grant); err != nil {
		return token{}, fmt.Errorf("%s sent no token: %w", realm.Host, err)
	}
	grant.Token = cmp.Or(grant.Token, grant.AccessToken)
	if grant.Token == "" {
		return token{}, nil
	}
	return token{"Bearer " + grant.Token, resp.Scope, time.Now().Add(time.Duration(grant.ExpiresIn) * time.Second)}, nil
}
