package origin

import (
	"slices"
	"strings"
)

// Plain reports whether a request header is one that common clients send, and
// that neither identifies a user nor steers what an origin puts in a page.
func Plain(name string) bool {
	switch name {
	case "Accept", "Accept-Charset", "Accept-Encoding", "Accept-Language", "Cache-Control", "Pragma",
		"User-Agent", "Via", "Dnt", "Priority", "Upgrade-Insecure-Requests", "Docker-Distribution-Api-Version",
		"Npm-Auth-Type", "Npm-Command", "Npm-In-Ci", "Npm-Scope", "Npm-Session":
		return true
	}
	return strings.HasPrefix(name, "Pacote-") || strings.HasPrefix(name, "Sec-Fetch-")
}

// Services invent their own names for secrets (X-Api-Key, Private-Token,
// X-JFrog-Art-Api, X-Amz-Signature), so names are judged by their words. A
// false alarm only costs sharing.
var (
	secretParts = []string{
		"apikey", "accesskey", "authoriz", "authentic", "cookie", "credential", "csrf", "xsrf",
		"passw", "secret", "session", "signature", "token",
	}
	secretWords = []string{"auth", "hmac", "jwt", "key", "otp", "pass", "pwd", "sid", "sig"}
)

// IsCredential reports whether a request header may identify a user.
func IsCredential(name string) bool {
	return !Plain(name) && (namesSecret(name) || strings.HasSuffix(name, "-Api"))
}

// HasCredential reports whether a URL's query may identify a user.
func HasCredential(query string) bool {
	for parameter := range strings.SplitSeq(query, "&") {
		if name, _, hasValue := strings.Cut(parameter, "="); hasValue && namesSecret(name) {
			return true
		}
	}
	return false
}

func namesSecret(name string) bool {
	name = strings.ToLower(name)
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r < 'a' || r > 'z' }) {
		if slices.Contains(secretWords, word) {
			return true
		}
	}
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(name, part) })
}
