package origin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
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
	// Digest is set if the URL names content by its hash.
	Digest string
}

var (
	imageURL = regexp.MustCompile(`^(([^?]*?)/v2/[^?]+)/(blobs|manifests|tags|referrers)/([^/?]+)(\?.*)?$`)
	digest   = regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)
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
	image := Image{Repository: m[1], Registry: m[2], Kind: m[3]}
	if reference := strings.Replace(m[4], "%3A", ":", 1); digest.MatchString(reference) && image.Kind != "referrers" {
		image.Digest = reference
	}
	return image
}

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

// token is an anonymous user's right to pull from one repository.
type token struct {
	bearer  string
	scope   Scope
	expires time.Time
}

type tokens struct{ *lru.Cache[string, token] }

func newTokens() tokens {
	cache, _ := lru.New[string, token](1024) // fails only for a size below 1
	return tokens{cache}
}

// authorized is send, with an anonymous token if a registry asks for one.
func (c *Client) authorized(ctx context.Context, r Request) (*Response, error) {
	if r.Image.Repository == "" || r.Header["Authorization"] != nil {
		return c.send(ctx, r)
	}
	t, _ := c.tokens.Get(r.Image.Repository)
	if t.scope > r.Clearance || time.Now().After(t.expires) {
		t = token{}
	}
	resp, err := c.sendWith(ctx, r, t)
	if err != nil {
		return nil, err
	}
	challenge, ok := Challenge(resp)
	if !ok {
		return resp, nil
	}
	if t, err = c.fetchToken(ctx, r, challenge); err == nil && t.bearer == "" {
		return resp, nil // no anonymous access: the challenge is for the client
	}
	discard(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("asking for a registry token: %w", err)
	}
	c.tokens.Add(r.Image.Repository, t)
	return c.sendWith(ctx, r, t)
}

func (c *Client) sendWith(ctx context.Context, r Request, t token) (*Response, error) {
	if t.bearer != "" {
		header := http.Header{"Authorization": {"Bearer " + t.bearer}}
		maps.Copy(header, r.Header)
		r.Header = header
	}
	resp, err := c.send(ctx, r)
	if err == nil {
		resp.Scope = max(resp.Scope, t.scope)
	}
	return resp, err
}

// fetchToken returns the zero token if the realm turns anonymous users away.
func (c *Client) fetchToken(ctx context.Context, r Request, challenge map[string]string) (token, error) {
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
	resp, err := c.Do(ctx, Request{
		Method: http.MethodGet, URL: realm, Clearance: r.Clearance, Follow: true,
		Header: http.Header{"User-Agent": {"kringle"}, "Via": r.Header["Via"]},
	})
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
	if grant.Token == "" {
		grant.Token = grant.AccessToken
	}
	return token{grant.Token, resp.Scope, time.Now().Add(time.Duration(grant.ExpiresIn) * time.Second)}, nil
}

// Failed reports whether a status means that the origin is in trouble.
func Failed(status int) bool {
	switch status {
	case http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
