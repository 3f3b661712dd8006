package redis

import "strings"

// match reports whether a key fits a Redis pattern, in which * is any bytes,
// ? is one, [a-z] and [^a-z] are sets and \ quotes. It only ever goes back to
// the latest star, so no pattern takes exponential time.
func match(pattern, key string) bool {
	p, k := 0, 0
	afterStar, starEnd := -1, 0
	for k < len(key) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			afterStar, starEnd = p, k
			continue
		}
		if width, ok := matchByte(pattern[p:], key[k]); ok {
			p, k = p+width, k+1
			continue
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		p, k = afterStar, starEnd
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// matchByte tests c against the pattern's first element, and returns its width.
func matchByte(pattern string, c byte) (width int, ok bool) {
	switch {
	case pattern == "":
		return 0, false
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == c
	case pattern[0] != '[':
		return 1, pattern[0] == c
	}
	i := 1
	negated := strings.HasPrefix(pattern, "[^")
	if negated {
		i++
	}
	for ; i < len(pattern) && pattern[i] != ']'; i++ {
		low, high := pattern[i], pattern[i]
		if low == '\\' && i+1 < len(pattern) {
			i++
			low, high = pattern[i], pattern[i]
		} else if i+2 < len(pattern) && pattern[i+1] == '-' {
			i += 2
			low, high = min(low, pattern[i]), max(low, pattern[i])
		}
		ok = ok || low <= c && c <= high
	}
	return min(i+1, len(pattern)), ok != negated
}

// literalPrefix returns bytes with which every key that fits the pattern
// starts, so that the other keys need not cross the network.
func literalPrefix(pattern string) string {
	if i := strings.IndexAny(pattern, `*?[\`); i >= 0 {
		return pattern[:i]
	}
	return pattern
}
