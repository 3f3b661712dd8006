package keys

import "sync"

// maxClaims bounds a peer's work of one kind. Arcs ask again for what is left.
const maxClaims = 4096

// claims is the work that a peer has under way for its arcs. The zero value works.
type claims struct {
	mu   sync.Mutex
	work map[any]bool
}

// claim reports whether the caller may work on something, which it must then release.
func (c *claims) claim(what any) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.work[what] || len(c.work) >= maxClaims {
		return false
	}
	if c.work == nil {
		c.work = map[any]bool{}
	}
	c.work[what] = true
	return true
}

func (c *claims) release(what any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.work, what)
}
