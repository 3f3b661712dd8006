package origin

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kringle/kringle/cache/internal/ecosystem"
)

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
	return !ecosystem.Harmless(name) && (namesSecret(name) || strings.HasSuffix(name, "-Api"))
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

var (
	userInfo = regexp.MustCompile(`//[^/?]*@`)
	// pathSecret matches conda's /t/TOKEN and its like, and tokens that show their maker.
	pathSecret = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)/(t|token|key|secret|auth)/[^/]{16,}|/(gh[pous]_|github_pat_|glpat-|hf_|npm_|eyJ)[\w.-]{20,}`)
	})
)

// Redacted returns a URL as it may be shown: without a password, the values of
// its query, or a token in its path.
func Redacted(address string) string {
	address, query, hasQuery := strings.Cut(address, "?")
	address = userInfo.ReplaceAllString(address, "//")
	address = pathSecret().ReplaceAllStringFunc(address, func(secret string) string {
		return secret[:strings.LastIndexByte(secret, '/')] + "/..."
	})
	if !hasQuery {
		return address
	}
	var names []string
	for parameter := range strings.SplitSeq(query, "&") {
		// A bare token may end in the padding of Base64.
		if name, value, _ := strings.Cut(parameter, "="); strings.Trim(value, "=") != "" {
			names = append(names, name+"=...")
		} else {
			names = append(names, "...")
		}
	}
	return address + "?" + strings.Join(names, "&")
}
