package api

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/internal/tokens"
	"github.com/kringle/kringle/ring"
)

// contract sends requests to a real peer, and holds each answer to openapi.yaml.
type contract struct {
	*testing.T
	spec   *openapi3.T
	server *Server
	node   *dht.Node
	url    string
	seen   map[*openapi3.Operation]bool
}

func (c *contract) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func newContract(t *testing.T) *contract {
	c := &contract{T: t, seen: map[*openapi3.Operation]bool{}}
	var err error
	c.spec, err = openapi3.NewLoader().LoadFromData(openAPI)
	c.must(err)
	c.must(c.spec.Validate(t.Context()))
	c.node, err = dht.Start(t.Context(), dht.Config{Dir: t.TempDir(), Listen: []string{"127.0.0.1:0"}})
	c.must(err)
	t.Cleanup(c.node.Abort)
	c.must(c.node.WaitReady(t.Context()))
	registry, err := tokens.Open(c.node, slog.New(slog.DiscardHandler))
	c.must(err)
	c.server, err = New(Config{Store: c.node, Ring: c.node, Token: token, Tokens: registry})
	c.must(err)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	go func() { _ = c.server.Serve(ln) }()
	t.Cleanup(func() { c.server.Shutdown(t.Context()) })
	c.url = "http://" + ln.Addr().String()
	return c
}

var wildcard = regexp.MustCompile(`\{(\w+)(\.\.\.)?\}`)

// described returns what the file says of a pattern of the server.
func (c *contract) described(method, pattern string) *openapi3.Operation {
	_, path, _ := strings.Cut(wildcard.ReplaceAllString(pattern, "{$1}"), " ")
	if item := c.spec.Paths.Value(path); item != nil {
		return item.GetOperation(method)
	}
	return nil
}

// ask returns the answer's headers, and its body or a stream's first line.
func (c *contract) ask(status int, request, body string, headers ...string) (http.Header, string) {
	c.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(c.Context(), method, c.url+path, strings.NewReader(body))
	c.must(err)
	req.Header.Set("Authorization", "Bearer "+token)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	r, err := http.DefaultTransport.RoundTrip(req)
	c.must(err)
	defer r.Body.Close()
	kind := r.Header.Get("Content-Type")
	var text []byte
	switch {
	case kind == "application/x-ndjson" || kind == "text/event-stream":
		text, err = bufio.NewReader(r.Body).ReadBytes('\n')
		if len(text) == 0 && errors.Is(err, io.EOF) {
			err = nil // A stream may be empty.
		}
	case r.StatusCode != http.StatusSwitchingProtocols:
		text, err = io.ReadAll(r.Body)
	}
	if r.StatusCode != status || err != nil {
		c.Fatalf("%s: got %s %q, %v; want %d", request, r.Status, text, err, status)
	}
	if _, pattern := c.server.mux.Handler(shieldName(req)); pattern != "" {
		c.conform(request, c.described(method, pattern), status, kind, text)
	}
	return r.Header, string(text)
}

func (c *contract) conform(request string, op *openapi3.Operation, status int, kind string, text []byte) {
	c.Helper()
	c.seen[op] = c.seen[op] || status != http.StatusUnauthorized && status != http.StatusForbidden
	response := op.Responses.Status(status)
	if response == nil && status >= 400 {
		response = op.Responses.Default()
	}
	if response == nil {
		c.Fatalf("%s: the file lacks the status %d", request, status)
	}
	if len(response.Value.Content) == 0 || len(text) == 0 {
		return
	}
	content := response.Value.Content.Get(kind)
	if content == nil {
		c.Fatalf("%s: the file lacks the type %s", request, kind)
	}
	if strings.HasSuffix(kind, "json") {
		var v any
		c.must(json.NewDecoder(bytes.NewReader(text)).Decode(&v))
		if err := content.Schema.Value.VisitJSON(v); err != nil {
			c.Errorf("%s: %s: %v", request, text, err)
		}
	}
}

func TestTheServerKeepsToItsOpenAPIFile(t *testing.T) {
	c := newContract(t)
	app, err := c.server.tokens.Create(t.Context(), ring.Token{Name: "app"})
	c.must(err)
	forApps := regexp.MustCompile(`^/v1/(keys|add|touch|scan|watch|locks|leases|txn|channels|calls)\b`)
	for pattern, audience := range c.server.audiences {
		public := audience == everyone
		method, path, _ := strings.Cut(pattern, " ")
		op := c.described(method, pattern)
		if op == nil || public != (op.Security != nil) {
			t.Fatalf("%s is missing from the file, or its need of the token is wrong there", pattern)
		}
		if !public && !forApps.MatchString(path) {
			c.ask(403, method+" "+wildcard.ReplaceAllString(path, "x"), "", "Authorization", "Bearer "+app)
		}
		for _, shown := range []string{"", "Bearer", "Bearer " + token + "x", "Basic " + token} {
			if !public {
				c.ask(401, method+" "+wildcard.ReplaceAllString(path, "x"), "", "Authorization", shown)
			}
		}
	}
	c.useKeys()
	c.useCounters()
	c.useRanges()
	c.useLocks()
	c.useLeases()
	c.useRing()
	for pattern := range c.server.audiences {
		if method, _, _ := strings.Cut(pattern, " "); !c.seen[c.described(method, pattern)] {
			t.Errorf("%s was not tried", pattern)
		}
	}
}

func TestTheFileAndTheServerHaveTheSameRoutes(t *testing.T) {
	c := newContract(t)
	s, err := New(Config{Store: c.node, Ring: c.node, Token: token})
	c.must(err)
	// What "peer up" adds. Those routes' answers are tested with their services.
	s.HandleCache(nil)
	s.HandleCoord(nil)
	s.HandleNetwork(nil)
	s.HandleReplicas(nil)
	s.Handle("GET /metrics", http.NotFoundHandler())
	served := map[*openapi3.Operation]bool{}
	for pattern := range s.audiences {
		method, _, _ := strings.Cut(pattern, " ")
		if served[c.described(method, pattern)] = true; served[nil] {
			t.Fatalf("the file lacks %s", pattern)
		}
	}
	for path, item := range c.spec.Paths.Map() {
		for method, op := range item.Operations() {
			// A GET route serves HEAD too.
			if !served[op] && method != http.MethodHead {
				t.Errorf("the server lacks %s %s", method, path)
			}
		}
	}
}

func (c *contract) useKeys() {
	h, _ := c.ask(200, "PUT /v1/keys/a//../b?ttl=1h", "0123456789", "If-None-Match", "*")
	tag := h.Get("ETag")
	c.ask(404, "GET /v1/keys/b", "")
	if h, body := c.ask(200, "GET /v1/keys/a%2F%2F%2E%2E%2Fb?stale=true", ""); body != "0123456789" || h.Get("ETag") != tag {
		c.Errorf("got %q, %v", body, h)
	}
	const key = " /v1/keys/a//../b"
	if h, _ := c.ask(200, "HEAD"+key, ""); h.Get("Content-Length") != "10" || h.Get("Kringle-Ttl") == "" {
		c.Errorf("HEAD gave %v", h)
	}
	if _, body := c.ask(206, "GET"+key, "", "Range", "bytes=-3"); body != "789" {
		c.Errorf("a range gave %q", body)
	}
	c.ask(304, "GET"+key, "", "If-None-Match", tag)
	c.ask(416, "GET"+key, "", "Range", "bytes=99-")
	c.ask(412, "PUT"+key, "x", "If-None-Match", "*")
	c.ask(412, "PUT"+key, "x", "If-Match", "W/"+tag)
	c.ask(412, "DELETE"+key, "", "If-Match", `"99999999"`)
	c.ask(400, "PUT"+key, "x", "If-None-Match", tag)
	c.ask(400, "PUT"+key, "x", "If-Match", tag+", "+tag)
	c.ask(400, "PUT"+key, "x", "Content-Range", "bytes 0-0/10")
	for _, query := range []string{"ttl=30", "ttl=", "ttl=-1s", "tll=1h", "ttl=1s&ttl=2s", "%zz"} {
		c.ask(400, "PUT"+key+"?"+query, "x")
	}
	c.ask(400, "PUT /v1/keys/", "x")
	c.ask(405, "POST"+key, "x")
	c.ask(404, "GET /v2/keys/b", "")
	c.ask(200, "GET /v1/keys?prefix=a/", "")
	c.ask(200, "GET /v1/scan?count=5", "")
	c.ask(200, "GET /v1/watch/?prefix=true", "")
	_, file := c.ask(200, "GET /v1/export", "")
	c.ask(200, "DELETE"+key, "", "If-Match", tag)
	c.ask(200, "DELETE"+key, "")
	c.ask(400, "POST /v1/import", file[1:])
	c.ask(200, "POST /v1/import", file)
	c.ask(200, "POST /v1/locks/job", `{"step": "take", "holder": "a", "ttl": "1m"}`)
	c.ask(412, "POST /v1/locks/job", `{"step": "take", "holder": "b", "ttl": "1m"}`)
	const txn = `{"if": [{"key": "x", "absent": true}], "then": [{"op": "get", "key": "x"}, {"op": "put", "key": "x", "value": ""}]}`
	c.ask(200, "POST /v1/txn", txn)
	if h, _ := c.ask(412, "POST /v1/txn", txn); h.Get("Kringle-Failed-Compare") != "0" {
		c.Errorf("a failed compare gave %v", h)
	}
	c.ask(400, "POST /v1/txn", `{"iff": []}`)
	c.ask(101, "GET /v1/calls", "", "Connection", "Upgrade", "Upgrade", "kringle-calls/1")
}

func (c *contract) useRing() {
	for _, path := range []string{"/healthz", "/readyz", "/openapi.yaml", "/v1/proof?nonce=1"} {
		c.ask(200, "GET "+path, "", "Authorization", "")
	}
	for _, path := range []string{"status", "ring", "peers/" + c.node.ID().String(), "locate/k", "events?recent=true"} {
		c.ask(200, "GET /v1/"+path, "")
	}
	c.ask(404, "GET /debug/pprof/", "")
	c.ask(400, "POST /v1/invite", `{"rol": "guest"}`)
	_, ticket := c.ask(200, "POST /v1/invite", `{"role": "guest", "expires": "1h"}`)
	c.ask(200, "POST /v1/revoke", ticket)
	c.ask(200, "POST /v1/evict", `{"id": "0123456789abcdef0123456789abcdef"}`)
	c.ask(200, "GET /v1/recover", "")
	c.ask(200, "POST /v1/recover", "{}")
	for _, request := range []string{"GET /v1/damaged", "GET /v1/stranded", "DELETE /v1/stranded", "GET /v1/export?skip_damaged=true"} {
		c.ask(200, request, "")
	}
	c.ask(200, "GET /v1/channels/a//b", "")
	c.ask(200, "POST /v1/channels/a//b", "hello")
	c.ask(400, "GET /v1/channels/", "")
	c.ask(400, "POST /v1/channels/", "hello")
	_, created := c.ask(200, "POST /v1/tokens", `{"name": "cache", "prefix": "c/", "key_ttl": "7d"}`)
	var secret struct{ Token string }
	c.must(json.Unmarshal([]byte(created), &secret))
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+secret.Token))
	c.ask(200, "PUT /v1/keys/k", "v", "Authorization", basic)
	c.ask(200, "GET /v1/keys/c/k", "")
	c.ask(200, "POST /v1/txn", `{"if": [{"key": "k", "value": "v"}], "then": [{"op": "put", "key": "t", "value": "v"}]}`, "Authorization", basic)
	if h, _ := c.ask(200, "GET /v1/keys/c/t", ""); h.Get("Kringle-Ttl") == "" {
		c.Error("a transaction has escaped its token's lifetime for keys")
	}
	c.ask(200, "GET /v1/tokens", "")
	c.ask(200, "DELETE /v1/tokens/cache", "")
	c.ask(401, "GET /v1/keys/k", "", "Authorization", basic)
	c.ask(400, "POST /v1/leave?now", "")
	c.node.Abort()
	c.ask(503, "GET /readyz", "")
	c.ask(503, "GET /v1/keys/b", "")
}
