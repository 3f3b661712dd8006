package cache

const maxIdleWorkers = 16

// spawn is c.work.Go on a goroutine that is used again. Growing a new one's stack
// would take a twentieth of the time of a small file.
func (c *Cache) spawn(job func()) {
	select {
	case c.jobs <- job:
	default:
		c.work.Go(func() {
			for ; job != nil; job = c.nextJob() {
				job()
			}
		})
	}
}

// nextJob returns nil if the worker is not needed any more.
func (c *Cache) nextJob() func() {
	idle := c.idleWorkers.Add(1)
	defer c.idleWorkers.Add(-1)
	if idle > maxIdleWorkers {
		return nil
	}
	select {
	case job := <-c.jobs:
		return job
	case <-c.ctx.Done():
		return nil
	}
}
