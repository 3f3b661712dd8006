package rules

import (
	"maps"
	"net/http"
	"strings"
)

// NotModified reports whether the request's conditions show that the client
// has this response already (RFC 9111, 4.3.2).
func NotModified(request, response http.Header) bool {
	if tags := request["If-None-Match"]; tags != nil {
		for tag := range Members(tags) {
			if tag == "*" || sameTag(tag, response.Get("Etag")) {
				return true
			}
		}
		return false
	}
	since, ok := Date(request, "If-Modified-Since")
	if !ok {
		return false
	}
	modified, ok := Date(response, "Last-Modified")
	if !ok {
		modified, ok = Date(response, "Date")
	}
	return ok && !modified.After(since)
}

func sameTag(a, b string) bool { return strings.TrimPrefix(a, "W/") == strings.TrimPrefix(b, "W/") }

// Conditions returns the request headers that ask whether stored still holds.
func Conditions(stored http.Header) http.Header {
	conditions := http.Header{}
	if tag := stored["Etag"]; tag != nil {
		conditions["If-None-Match"] = tag[:1]
	}
	// A file may have changed again within the second in which it was fetched.
	if modified := stored["Last-Modified"]; modified != nil && modified[0] != stored.Get("Date") {
		conditions["If-Modified-Since"] = modified[:1]
	}
	return conditions
}

// Freshen returns the stored headers as a 304 updates them. It fails if the
// 304 speaks of another representation (RFC 9111, 4.3.4).
func Freshen(stored, update http.Header) (http.Header, bool) {
	if tag := update.Get("Etag"); tag != "" && stored["Etag"] != nil && !sameTag(tag, stored.Get("Etag")) {
		return nil, false
	}
	fresh := maps.Clone(stored)
	delete(fresh, "Age")
	for name, values := range update {
		switch name {
		case "Content-Length", "Content-Encoding", "Content-Range", "Content-Md5":
			// These describe the stored bytes, which stay.
		default:
			fresh[name] = values
		}
	}
	return fresh, true
}

var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// DropHopByHop removes the headers that concern one connection only.
func DropHopByHop(h http.Header) {
	for name := range Members(h["Connection"]) {
		h.Del(name)
	}
	for _, name := range hopByHop {
		delete(h, name)
	}
}
