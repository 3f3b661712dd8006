package tokens

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kringle/kringle/kv"
)

// prefixed is an error of the ring, as a token with a prefix is to read it.
type prefixed struct {
	error
	prefix string
}

func (p *prefixed) Unwrap() error { return p.error }

// Error takes the prefix off the first quoted name that has it.
func (p *prefixed) Error() string {
	quoted := strconv.Quote(p.prefix)
	return strings.Replace(p.error.Error(), " "+quoted[:len(quoted)-1], ` "`, 1)
}

// explain makes an error name a key, lock or lease as the token knows it.
func (g *Grant) explain(err error) error {
	if err == nil || g.token.Prefix == "" {
		return err
	}
	return &prefixed{err, g.token.Prefix}
}

func (g *Grant) errLongName(name string) error {
	return fmt.Errorf("%w: the name has %d bytes; with this token, give at most %d", kv.ErrTooLarge, len(name), kv.MaxKey-len(g.token.Prefix))
}
