package cache

// Waiting counts the requests that wait for a response's headers.
func (c *Cache) Waiting() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, f := range c.flights {
		if !key.atHome {
			n += int(f.aboard.Load()) - 1
		}
	}
	return n
}

// Believe makes a guest take these for the ring's mirrors, as a changed program might.
func (c *Cache) Believe(mirrors ...Mirror) { c.setSites(mirrors) }
