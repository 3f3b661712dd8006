package cache_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// converse sends raw bytes on a new connection, and reads n responses.
func converse(t *testing.T, server string, n int, parts ...string) (results []result) {
	conn := must(net.Dial("tcp", strings.TrimPrefix(server, "http://")))
	defer conn.Close()
	for _, part := range parts {
		must(io.WriteString(conn, part))
	}
	in := bufio.NewReader(conn)
	for range n {
		resp, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatalf("after %d responses: %v", len(results), err)
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		results = append(results, result{resp.StatusCode, resp.Header, string(body), err})
	}
	return results
}

func rawGet(path, headers string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: a\r\n" + headers + "\r\n"
}

func TestAHitLooksTheSameInTheExpressLane(t *testing.T) {
	for _, body := range []string{"", "small", noise(2 << 20)} {
		w := newWorld(t, 1, serving(body, anHour, "Via: 1.1 cdn", "X-Twice: 1", "X-Twice: 2", "Age: 7"))
		p := w.peers[0]
		w.get(p.mirror + "/a")
		w.get(p.mirror + "/a")
		both := converse(t, p.mirror, 2, rawGet("/a", ""), rawGet("/a", "X-Unusual: 1\r\n"))
		for _, r := range both {
			w.expect(r, 200, body)
			if len(r.header["Age"]) != 1 || r.header.Get("Age") == "0" {
				t.Errorf("Age is %v", r.header["Age"])
			}
			r.header.Del("Age")
		}
		if express, other := fmt.Sprint(both[0].header), fmt.Sprint(both[1].header); express != other {
			t.Errorf("the headers differ:\n%s\n%s", express, other)
		}
		w.expectFetches(1)
	}
}

func TestTheExpressLaneLosesNoRequest(t *testing.T) {
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
		serving(r.URL.Path+string(must(io.ReadAll(r.Body)))+r.Header.Get("Cookie"), anHour, "Vary: Cookie")(rw, r)
	})
	p, hit := w.peers[0], rawGet("/warm", "")
	w.get(p.mirror + "/warm")
	for want, parts := range map[string][]string{
		"/warm /warm /cold /warm ":    {hit + hit + rawGet("/cold", "") + hit},
		"/warm /warm /warm ":          {hit + hit[:9], hit[9:30], hit[30:] + hit},
		"/warm /warmme /warm ":        {hit + rawGet("/warm", "Cookie: me\r\n") + hit},
		"/warmGET /warm ":             {rawGet("/warm", "Content-Length: 3\r\n") + "GET" + hit},
		"/warmx /warm ":               {rawGet("/warm", "Transfer-Encoding: chunked\r\n") + "1\r\nx\r\n0\r\n\r\n" + hit},
		"/warm /warm ":                {rawGet("/warm", "User-Agent: "+strings.Repeat("x", 9000)+"\r\n") + hit},
		strings.Repeat("/warm ", 300): {strings.Repeat(hit, 300)},
	} {
		got := ""
		for _, r := range converse(t, p.mirror, strings.Count(want, " "), parts...) {
			got += r.body + " "
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	w.expectStatus(converse(t, p.mirror, 1, rawGet("/warm", "Content-Length : 3\r\n"))[0], 400)
}
