package coord

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/kringle/kringle/guid"
)

// Topology is a way to connect processes.
type Topology string

// The topologies. All are connected, with two-way edges.
const (
	Ring     Topology = "ring"
	Line     Topology = "line"
	Star     Topology = "star"
	Tree     Topology = "tree" // binary
	Grid     Topology = "grid"
	Random   Topology = "random" // a random tree, and up to n more edges
	Complete Topology = "complete"
)

// Topologies lists every Topology.
func Topologies() []Topology { return []Topology{Ring, Line, Star, Tree, Grid, Random, Complete} }

// Graph is a set of processes and the edges between them. It never changes.
type Graph struct {
	// Members lists the processes, in ring order.
	Members []guid.ID
	// Edges is E.
	Edges int

	index      map[guid.ID]int
	neighbours [][]guid.ID
	diameter   func() int
}

// NewGraph connects distinct members. The seed matters only to Random.
func NewGraph(t Topology, members []guid.ID, seed uint64) (*Graph, error) {
	if !slices.Contains(Topologies(), t) {
		return nil, fmt.Errorf("unknown topology %q: choose one of %s", t, strings.Trim(fmt.Sprint(Topologies()), "[]"))
	}
	n := len(members)
	g := &Graph{Members: members, index: make(map[guid.ID]int, n), neighbours: make([][]guid.ID, n)}
	for i, id := range members {
		if g.Has(id) {
			return nil, fmt.Errorf("ID %s is given twice: each process needs its own", Name(id))
		}
		g.index[id] = i
	}
	r := rand.New(rand.NewPCG(seed, 1))
	for i := 1; i < n; i++ {
		for _, j := range earlierNeighbours(t, i, n, r) {
			g.neighbours[i] = append(g.neighbours[i], members[j])
			g.neighbours[j] = append(g.neighbours[j], members[i])
			g.Edges++
		}
	}
	g.diameter = sync.OnceValue(g.measure)
	return g, nil
}

// earlierNeighbours gives each process but the first an edge to an earlier one,
// which keeps the graph connected.
func earlierNeighbours(t Topology, i, n int, r *rand.Rand) (earlier []int) {
	switch t {
	case Ring, Line:
		earlier = []int{i - 1}
		if t == Ring && i == n-1 {
			earlier = append(earlier, 0)
		}
	case Star:
		earlier = []int{0}
	case Tree:
		earlier = []int{(i - 1) / 2}
	case Grid:
		width := int(math.Ceil(math.Sqrt(float64(n))))
		if i%width > 0 {
			earlier = append(earlier, i-1)
		}
		if i >= width {
			earlier = append(earlier, i-width)
		}
	case Random:
		earlier = []int{r.IntN(i), r.IntN(i)}
	case Complete:
		for j := range i {
			earlier = append(earlier, j)
		}
	}
	return slices.Compact(earlier)
}

// Has reports whether id is a member.
func (g *Graph) Has(id guid.ID) bool {
	_, ok := g.index[id]
	return ok
}

// Index returns a member's place in Members.
func (g *Graph) Index(id guid.ID) int { return g.index[id] }

// Neighbours lists the processes that share an edge with a member.
func (g *Graph) Neighbours(id guid.ID) []guid.ID { return g.neighbours[g.index[id]] }

// Diameter is D: the most hops that a shortest path takes.
func (g *Graph) Diameter() int { return g.diameter() }

func (g *Graph) measure() (diameter int) {
	n := len(g.Members)
	for start := range n {
		hops, queue := make([]int, n), []int{start}
		for i := 0; len(queue) < n; i++ {
			for _, id := range g.neighbours[queue[i]] {
				if j := g.index[id]; j != start && hops[j] == 0 {
					hops[j] = hops[queue[i]] + 1
					queue = append(queue, j)
				}
			}
		}
		diameter = max(diameter, hops[queue[n-1]])
	}
	return diameter
}
