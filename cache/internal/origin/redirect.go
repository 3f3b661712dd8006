package origin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kringle/kringle/cache/internal/ecosystem"
	"github.com/kringle/kringle/cache/internal/rules"
	"github.com/kringle/kringle/guid"
)

const maxRedirects = 10

// chain is the redirects that a request has followed so far.
type chain struct {
	start *url.URL
	first *Response
	rules.Redirects
	scope         Scope
	vary, cookies []string
	// carried is what they said about their target.
	carried http.Header
}

// Do sends the request. The caller closes the response's body.
func (c *Client) Do(ctx context.Context, r Request) (*Response, error) {
	way := chain{start: r.URL, carried: http.Header{}}
	for range maxRedirects + 1 {
		resp, err := c.step(ctx, r, way.first != nil)
		if err != nil {
			return nil, err
		}
		way.scope = max(way.scope, resp.Scope)
		next := redirectTarget(r, resp)
		if next == nil {
			return way.end(r, resp), nil
		}
		discard(resp.Body)
		if r.URL.Scheme == "https" && next.Scheme != "https" && r.Image.Digest == "" {
			return nil, fmt.Errorf("%s redirects from HTTPS to plain HTTP", r.URL.Host)
		}
		way.add(r, resp)
		if next.Scheme != r.URL.Scheme || next.Host != r.URL.Host {
			r.Header, r.Image.Repository = maps.Clone(r.Header), ""
			maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return IsCredential(name) })
		}
		r.URL = next
	}
	return nil, fmt.Errorf("more than %d redirects", maxRedirects)
}

func (c *Client) step(ctx context.Context, r Request, redirected bool) (*Response, error) {
	if redirected && r.Held.Fresh && sourceOf(r.URL) == r.Held.Source {
		return &Response{Status: http.StatusNotModified, Header: http.Header{}, Body: http.NoBody, Source: r.Held.Source, Unasked: true}, nil
	}
	resp, err := c.authorized(ctx, r)
	if err != nil || !redirected || r.Method != http.MethodHead || resp.Status != http.StatusForbidden {
		return resp, err
	}
	// A signature may hold for GET alone, and the client never meant to follow it.
	resp.Body.Close()
	r.Method = http.MethodGet
	resp, err = c.authorized(ctx, r)
	if err == nil {
		resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, err
}

// redirectTarget returns nil for a response that is the client's to see.
func redirectTarget(r Request, resp *Response) *url.URL {
	location := resp.Header.Get("Location")
	if !r.Follow || !rules.IsRedirect(resp.Status) || location == "" {
		return nil
	}
	next, err := r.URL.Parse(location)
	if err != nil || next.Scheme != "http" && next.Scheme != "https" {
		return nil
	}
	next.Fragment = ""
	return next
}

func (w *chain) add(r Request, resp *Response) {
	if w.first == nil {
		w.first = resp
	}
	w.vary = append(w.vary, w.Add(resp.Status, resp.Header, r.Fixed)...)
	if r.URL.Host == w.start.Host {
		w.cookies = append(w.cookies, resp.Header["Set-Cookie"]...)
	}
	for name, values := range resp.Header {
		if ecosystem.DescribesTarget(name) && w.carried[name] == nil {
			w.carried[name] = values
		}
	}
}

// end returns what the client is to get for the last response. The links of a
// page mean something else under another URL, so it gets the redirect to one.
func (w *chain) end(r Request, last *Response) *Response {
	if w.first == nil {
		return last
	}
	if hasLinks(last.Header) && last.Status == http.StatusOK && r.Image.Kind == "" && folderOf(r.URL) != folderOf(w.start) {
		last.Body.Close()
		w.first.Body, w.first.Length = http.NoBody, 0
		w.first.Header.Set("Content-Length", "0")
		delete(w.first.Header, "Content-Encoding")
		return w.first
	}
	maps.Copy(last.Header, w.carried)
	last.Scope, last.Redirects, last.Vary, last.Cookies = w.scope, w.Redirects, w.vary, w.cookies
	return last
}

func hasLinks(h http.Header) bool {
	return rules.IsPage(h) || strings.HasPrefix(rules.MediaType(h), "application/vnd.pypi.simple.")
}

func folderOf(u *url.URL) string { return u.Host + u.Path[:strings.LastIndexByte(u.Path, '/')+1] }

var (
	signatures = []string{"sig", "signature", "x-amz-signature", "x-goog-signature", "hmac", "verify"}
	// signedTerms say who may fetch until when, in the dialects of the large clouds.
	signedTerms = strings.Fields(`expires exp policy key-pair-id jwt awsaccesskeyid googleaccessid
		x-amz-algorithm x-amz-credential x-amz-date x-amz-expires x-amz-security-token x-amz-signedheaders
		x-goog-algorithm x-goog-credential x-goog-date x-goog-expires x-goog-signedheaders
		se st sp spr sr sv skoid sktid skt ske sks skv`)
)

// sourceOf names the file at a URL. A signature and its terms differ with each
// redirect, and choose no content. Any other part of the query may.
func sourceOf(u *url.URL) guid.ID {
	among := func(names []string) func(string) bool {
		return func(parameter string) bool {
			name, _, _ := strings.Cut(parameter, "=")
			return slices.Contains(names, strings.ToLower(name))
		}
	}
	query := strings.Split(u.RawQuery, "&")
	if slices.ContainsFunc(query, among(signatures)) {
		query = slices.DeleteFunc(slices.DeleteFunc(query, among(signatures)), among(signedTerms))
	}
	return guid.Of([]byte(u.Host + UpperEscapes(u.EscapedPath()) + "?" + strings.Join(query, "&")))
}

var escape = regexp.MustCompile(`%[0-9a-fA-F]{2}`)

// UpperEscapes spells equal URLs alike: npm writes %2f, and pnpm %2F.
func UpperEscapes(address string) string {
	if !strings.Contains(address, "%") {
		return address
	}
	return escape.ReplaceAllStringFunc(address, strings.ToUpper)
}
