package run

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Report is what came of a run.
type Report struct {
	Algorithm string `json:"algorithm"`
	// OK says that all of the algorithm's properties held.
	OK           bool           `json:"ok"`
	Live         bool           `json:"live"`
	Seed         uint64         `json:"seed"`
	Nodes        int            `json:"nodes"`
	Topology     coord.Topology `json:"topology"`
	Edges        int            `json:"edges"`
	Synchronizer string         `json:"synchronizer,omitempty"`
	Delay        time.Duration  `json:"delay_ns"`

	// Leader is an election's winner: its number, or on a live ring its GUID.
	Leader   string   `json:"leader,omitempty"`
	Decision string   `json:"decision,omitempty"`
	Crashed  []string `json:"crashed,omitempty"`

	// Messages counts the messages of each kind, and Total all of them.
	Messages map[string]int `json:"messages"`
	Total    int            `json:"total"`
	// Rounds are the algorithm's own. If it has none, this is the length of the
	// longest chain of messages, each sent after the one before had arrived.
	Rounds int `json:"rounds"`
	Ticks  int `json:"ticks,omitempty"`
	// Time is the length of the run, in δ.
	Time float64 `json:"time"`

	Checks []Check  `json:"checks"`
	Costs  []Cost   `json:"costs"`
	Notes  []string `json:"notes,omitempty"`
	// Figures holds what an algorithm measures beyond its cost.
	Figures map[string]float64 `json:"figures,omitempty"`
	// Processes are in ring order.
	Processes []Process `json:"processes"`
	// Trace is in the order of time, if the Spec asked for it.
	Trace []Entry `json:"trace,omitempty"`
}

// Check is one property of an algorithm.
type Check struct {
	Property string `json:"property"`
	OK       bool   `json:"ok"`
	// How tells how it failed.
	How string `json:"how,omitempty"`
}

// Cost is a measurement beside its bound.
type Cost struct {
	What     string  `json:"what"`
	Measured float64 `json:"measured"`
	Bound    float64 `json:"bound"`
	Formula  string  `json:"formula"`
	// Exact says that the cost should equal the bound, and not just stay within it.
	Exact bool `json:"exact"`
	Met   bool `json:"met"`
}

// Process is how one process ended.
type Process struct {
	ID      guid.ID `json:"id"`
	Name    string  `json:"name"`
	Crashed bool    `json:"crashed,omitempty"`
	Traitor bool    `json:"traitor,omitempty"`
	// Outcome is the last that its algorithm reported.
	Outcome coord.Outcome `json:"outcome,omitzero"`
}

// String writes the report for people, without its trace.
func (r *Report) String() string {
	var b strings.Builder
	where := fmt.Sprintf("simulated, seed %d", r.Seed)
	if r.Live {
		where = "live"
	}
	fmt.Fprintf(&b, "%s: n = %d, %s graph, E = %d, δ = %v, %s\n\n", r.Algorithm, r.Nodes, r.Topology, r.Edges, r.Delay, where)
	table(&b, r.summary())
	var checks, costs [][2]string
	for _, c := range r.Checks {
		if c.OK {
			checks = append(checks, [2]string{"ok", c.Property})
		} else {
			checks = append(checks, [2]string{"FAILED", c.Property + ": " + c.How})
		}
	}
	for _, c := range r.Costs {
		costs = append(costs, [2]string{c.What, c.comparison()})
	}
	table(&b, checks)
	table(&b, costs)
	for _, note := range r.Notes {
		fmt.Fprintln(&b, note)
	}
	return strings.TrimRight(b.String(), "\n") + "\n"
}

func (r *Report) summary() [][2]string {
	var ids []guid.ID
	for _, p := range r.Processes {
		ids = append(ids, p.ID)
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(r.Messages)) {
		kinds = append(kinds, fmt.Sprintf("%d %s", r.Messages[kind], kind))
	}
	messages := strconv.Itoa(r.Total)
	if r.Total > 0 {
		messages += ": " + strings.Join(kinds, ", ")
	}
	return slices.DeleteFunc([][2]string{
		{"processes", coord.Names(ids)}, {"synchronizer", r.Synchronizer}, {"crashed", strings.Join(r.Crashed, ", ")},
		{"leader", r.Leader}, {"decision", r.Decision}, {"messages", messages},
		{"rounds", strconv.Itoa(r.Rounds)}, {"time", number(r.Time) + "δ"},
	}, func(row [2]string) bool { return row[1] == "" })
}

func table(b *strings.Builder, rows [][2]string) {
	w := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintf(w, "%s\t%s\n", row[0], row[1])
	}
	if _ = w.Flush(); len(rows) > 0 { // a Builder takes all
		b.WriteByte('\n')
	}
}

func (c Cost) comparison() string {
	sign := "≤"
	switch {
	case c.Measured > c.Bound:
		sign = ">"
	case c.Exact && c.Met:
		sign = "="
	case c.Exact:
		sign = "<"
	}
	return fmt.Sprintf("%s %s %s\t%s", number(c.Measured), sign, number(c.Bound), c.Formula)
}

func number(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
