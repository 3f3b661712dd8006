package api

import (
	"regexp"
	"strings"
)

// want fails unless the answer is 200 and holds some text.
func (c *contract) want(text, request, body string, headers ...string) string {
	c.Helper()
	_, got := c.ask(200, request, body, headers...)
	if !strings.Contains(got, text) {
		c.Errorf("%s: got %s, want %s in it", request, got, text)
	}
	return got
}

func (c *contract) useCounters() {
	c.want(`"value":"1"`, "POST /v1/add/n//1?ttl=1h", "")
	c.want(`"value":"6"`, "POST /v1/add/n//1?by=+5&ttl=9h", "")
	if got := c.want(`"ttl"`, "GET /v1/keys?prefix=n//1", ""); strings.Contains(got, `"8h`) || strings.Contains(got, `"9h`) {
		c.Errorf("an add has changed the time to live: %s", got)
	}
	c.ask(409, "POST /v1/add/n//1?by=9223372036854775807", "")
	c.ask(412, "POST /v1/add/n//1", "", "If-None-Match", "*")
	c.ask(400, "POST /v1/add/n//1", "5")
	c.ask(400, "POST /v1/add/n//1?by=1.5", "")
	c.ask(400, "POST /v1/touch/n//1", "")
	c.ask(400, "POST /v1/touch/n//1?ttl=5", "")
	c.ask(404, "POST /v1/touch/n/1?ttl=5s", "")
	c.ask(200, "POST /v1/touch/n//1?ttl=none", "")
	c.want(`"size":1}`, "GET /v1/keys?prefix=n//1", "")
}

func (c *contract) useRanges() {
	for _, key := range []string{"r/c", "r/a", "r/b"} {
		c.ask(200, "PUT /v1/keys/"+key, "of "+key)
	}
	c.want(`"value":"of r/b"`, "GET /v1/keys?prefix=r/&after=r/a&limit=1&values", "")
	c.want(`"event":"present"`, "GET /v1/watch/r/?prefix&initial", "")
	token := regexp.MustCompile(`"token":"(.*?)"`).FindStringSubmatch(c.want(`"token":"`, "GET /v1/watch/r/a", ""))
	c.want(`"watching"`, "GET /v1/watch/r/a?progress&since="+token[1], "")
	c.want("id: w", "GET /v1/watch/r/a?since=nonsense", "", "Accept", "text/event-stream", "Last-Event-ID", token[1])
	c.ask(400, "GET /v1/watch/r/a?since=nonsense", "")
	c.ask(400, "GET /v1/keys?limit=-1", "")
	c.ask(400, "DELETE /v1/keys", "")
	c.ask(400, "DELETE /v1/keys?prefix=", "")
	c.ask(400, "DELETE /v1/keys?prefix=r/", "", "If-Match", `"1"`)
	c.want(`{"keys":3,"atomic":true}`, "DELETE /v1/keys?prefix=r/&atomic", "")
	c.ask(404, "GET /v1/keys/r/a", "")
}

func (c *contract) useLocks() {
	c.ask(200, "POST /v1/locks/l//1", `{"step": "queue", "holder": "a", "ttl": "1m", "note": "first"}`)
	c.ask(412, "POST /v1/locks/l//1", `{"step": "queue", "holder": "b", "ttl": "1m", "wait": "1ms"}`)
	c.ask(200, "POST /v1/locks/l//1", `{"step": "note", "holder": "a", "note": "second"}`)
	c.want(`"waiters":[{"holder":"b"`, "GET /v1/locks/l//1", "")
	c.want(`"note":"second"`, "GET /v1/locks?prefix=l/", "")
	c.ask(200, "POST /v1/locks/l//1", `{"step": "release", "holder": "a"}`)
	c.want(`"held":true,"holder":"b"`, "GET /v1/locks/l//1?watch", "")
	c.want(`"held":false`, "GET /v1/locks/l/1", "")
}

func (c *contract) useLeases() {
	c.ask(412, "PUT /v1/keys/leased?lease=s//1", "v")
	c.ask(400, "PUT /v1/keys/leased?lease=", "v")
	c.ask(400, "PUT /v1/leases/s//1", `{"ttl": "1h"}`)
	c.ask(200, "PUT /v1/leases/s//1?ttl=1h", "")
	c.ask(200, "PUT /v1/keys/leased?lease=s//1", "v")
	c.ask(200, "POST /v1/txn", `{"then": [{"op": "put", "key": "leased too", "value": "v", "lease": "s//1"}]}`)
	c.ask(200, "POST /v1/leases/s//1", "")
	c.want(`"length":"1h0m0s"`, "GET /v1/leases/s//1", "")
	c.want(`"name":"s//1"`, "GET /v1/leases?prefix=s/", "")
	c.want(`{"key":"leased`, "GET /v1/leases/s//1?keys", "")
	c.ask(200, "DELETE /v1/leases/s//1", "")
	c.ask(412, "POST /v1/leases/s//1", "")
	c.ask(404, "GET /v1/leases/s//1", "")
	c.ask(404, "GET /v1/keys/leased", "")
	c.ask(404, "GET /v1/keys/leased%20too", "")
}
