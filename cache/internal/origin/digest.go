package origin

import (
	"bufio"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"strings"
)

// ErrDigest reports content that does not have the hash that names it.
var ErrDigest = errors.New("the content does not match its digest")

// Verified returns a body that fails before its last bytes unless the whole
// has the digest, so no reader ever holds all of a wrong one. It returns body
// itself if want is no digest.
func Verified(body io.ReadCloser, want string) io.ReadCloser {
	if !digest().MatchString(want) {
		return body
	}
	algorithm, sum, _ := strings.Cut(want, ":")
	v := &verifier{Closer: body, ahead: bufio.NewReader(body), hash: sha256.New(), want: sum}
	if algorithm == "sha512" {
		v.hash = sha512.New()
	}
	return v
}

type verifier struct {
	io.Closer
	ahead *bufio.Reader
	hash  hash.Hash
	want  string
	err   error
}

func (v *verifier) Read(p []byte) (n int, err error) {
	if v.err != nil {
		return 0, v.err
	}
	n, v.err = v.ahead.Read(p)
	v.hash.Write(p[:n])
	if v.err == nil {
		_, v.err = v.ahead.Peek(1)
	}
	if errors.Is(v.err, io.EOF) && hex.EncodeToString(v.hash.Sum(nil)) != v.want {
		v.err = ErrDigest
	}
	if v.err != nil && !errors.Is(v.err, io.EOF) {
		return 0, v.err
	}
	return n, v.err
}
