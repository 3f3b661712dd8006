package synchronizer

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Clusters is a graph cut into trees, with one link between each two that touch.
type Clusters struct {
	Roles map[guid.ID]Role
	// Count is the number of trees, Height that of the highest, and Links the
	// number of links between them.
	Count, Height, Links int
}

// Role is a process's part in Clusters.
type Role struct {
	// Parent is empty at a tree's root, and otherwise holds one process.
	Parent   []guid.ID
	Children []guid.ID
	// Links lead to other clusters.
	Links []guid.ID
}

// Partition cuts g by Awerbuch's rule: a cluster grows by whole layers, for as
// long as a layer multiplies its size by k, which is at least 2. Trees are then
// at most log_k n high, with fewer than k·n links. Each process knows g, so each
// works this out for itself.
func Partition(g *coord.Graph, k int) Clusters {
	c := Clusters{Roles: map[guid.ID]Role{}}
	cluster := map[guid.ID]int{} // counted from 1
	for _, root := range g.Members {
		if cluster[root] == 0 {
			c.Count++
			c.grow(g, k, root, cluster)
		}
	}
	linked := map[[2]int]bool{}
	for _, a := range g.Members {
		for _, b := range g.Neighbours(a) {
			if pair := [2]int{cluster[a], cluster[b]}; pair[0] < pair[1] && !linked[pair] {
				linked[pair] = true
				c.Links++
				c.edit(a, func(r *Role) { r.Links = append(r.Links, b) })
				c.edit(b, func(r *Role) { r.Links = append(r.Links, a) })
			}
		}
	}
	return c
}

func (c *Clusters) grow(g *coord.Graph, k int, root guid.ID, cluster map[guid.ID]int) {
	cluster[root] = c.Count
	layer := []guid.ID{root}
	for size, height := 1, 1; ; height++ {
		var next []guid.ID
		parents := map[guid.ID]guid.ID{}
		for _, parent := range layer {
			for _, id := range g.Neighbours(parent) {
				if cluster[id] == 0 && parents[id].IsZero() {
					parents[id], next = parent, append(next, id)
				}
			}
		}
		if len(next) < max(k-1, 1)*size {
			return
		}
		for _, id := range next {
			cluster[id] = c.Count
			c.edit(id, func(r *Role) { r.Parent = []guid.ID{parents[id]} })
			c.edit(parents[id], func(r *Role) { r.Children = append(r.Children, id) })
		}
		layer, size, c.Height = next, size+len(next), max(c.Height, height)
	}
}

func (c *Clusters) edit(id guid.ID, change func(*Role)) {
	role := c.Roles[id]
	change(&role)
	c.Roles[id] = role
}
