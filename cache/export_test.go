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
