package dht

import "github.com/kringle/kringle/store"

// openDisk opens a member's store. A guest has none.
func (s *starter) openDisk(n *Node) (_ store.Disk, err error) {
	if n.Role() != Member {
		return nil, nil
	}
	n.disk, err = store.Open(s.cfg.Dir, store.Options{
		Post: n.loop.Assist, Fail: n.halt, Logger: n.log, Restored: s.cfg.Restored,
	})
	if err != nil {
		return nil, err
	}
	return n.disk, nil
}

// Losses tells what damage to its disk has cost this peer's own copies, oldest
// first. Each report lasts until the folder that it names is removed.
func (n *Node) Losses() []store.Loss {
	if n.disk == nil {
		return nil
	}
	return n.disk.Losses()
}
