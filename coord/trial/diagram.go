package trial

import (
	"errors"
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Limits of a diagram, beyond which nobody could read it.
const (
	maxLanes  = 64
	maxArrows = 5000
	// maxLabelled is the most arrows that are each given their text.
	maxLabelled = 40
)

// The colours of Okabe and Ito, which the colour-blind can tell apart.
var palette = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"}

// diagram lays out a trace: a line for each process, and time from left to right.
type diagram struct {
	strings.Builder
	*Report
	lanes map[string]int
	// instants are spaced evenly, so that a burst of messages is as legible as a pause.
	instants   []time.Duration
	step, left float64
	laneHeight float64
	kinds      []string
}

// Diagram draws the trace as a space-time diagram, in SVG.
func (r *Report) Diagram() ([]byte, error) {
	switch {
	case len(r.Processes) > maxLanes || r.Total > maxArrows:
		return nil, fmt.Errorf("a diagram shows at most %d processes and %d messages, and this run has %d and %d: use fewer nodes",
			maxLanes, maxArrows, len(r.Processes), r.Total)
	case len(r.Trace) == 0:
		return nil, errors.New("the report has no trace to draw")
	}
	d := &diagram{Report: r, lanes: map[string]int{}, laneHeight: 72, kinds: slices.Sorted(maps.Keys(r.Messages))}
	for i, p := range r.Processes {
		d.lanes[p.Name] = i
		d.left = max(d.left, 40+8*float64(len(laneName(p))))
	}
	for _, e := range r.Trace {
		d.instants = append(d.instants, e.At, e.Arrived)
	}
	slices.Sort(d.instants)
	d.instants = slices.Compact(d.instants)
	d.step = max(6, 760/float64(len(d.instants)))
	d.draw()
	return []byte(d.Builder.String()), nil
}

func laneName(p Process) string {
	if p.Traitor {
		return p.Name + " (traitor)"
	}
	return p.Name
}

func (d *diagram) x(t time.Duration) float64 {
	i, _ := slices.BinarySearch(d.instants, t)
	return d.left + d.step*float64(i)
}

func (d *diagram) y(name string) float64 { return 96 + d.laneHeight*float64(d.lanes[name]) }

func (d *diagram) printf(format string, args ...any) { fmt.Fprintf(&d.Builder, format+"\n", args...) }

// text is drawn twice, first as a halo that keeps it legible over lines.
func (d *diagram) text(x, y float64, attributes, s string) {
	s = html.EscapeString(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, s))
	d.printf(`<text x="%.1f" y="%.1f" %s stroke="#fff" stroke-width="3" stroke-linejoin="round" aria-hidden="true">%s</text>`, x, y, attributes, s)
	d.printf(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, s)
}

func (d *diagram) draw() {
	end := d.left + d.step*float64(len(d.instants))
	width, height := end+170, 96+d.laneHeight*float64(len(d.Processes))-16
	d.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="sans-serif" font-size="12">`, width, height)
	d.printf(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	for i, colour := range palette {
		d.printf(`<marker id="head%d" viewBox="0 0 10 8" refX="10" refY="4" markerWidth="7" markerHeight="6" orient="auto"><path d="M0 0 10 4 0 8z" fill="%s"/></marker>`, i, colour)
	}
	d.text(16, 26, `font-size="16" font-weight="bold"`, fmt.Sprintf("%s: %d processes, %d messages", d.Algorithm, d.Nodes, d.Total))
	d.legend()
	for _, p := range d.Processes {
		d.lane(p, end)
	}
	for _, e := range d.Trace {
		if e.To != "" {
			d.arrow(e)
		}
	}
	for i, e := range d.Trace {
		d.mark(i, e)
	}
	d.text(d.left, height-14, `fill="#666"`, fmt.Sprintf("time → (in order, not to scale; %sδ in all)", number(d.Time)))
	d.printf(`</svg>`)
}

func (d *diagram) legend() {
	x := 16.0
	for i, kind := range d.kinds {
		label, i := fmt.Sprintf("%s (%d)", kind, d.Messages[kind]), i%len(palette)
		d.printf(`<path d="M%.1f 48h24" stroke="%s" stroke-width="1.4" marker-end="url(#head%d)"/>`, x, palette[i], i)
		d.text(x+30, 52, "", label)
		x += 46 + 6.5*float64(len(label))
	}
	d.text(x, 52, `fill="#666"`, "● outcome   ✕ crash   dashed: never arrives")
}

func (d *diagram) lane(p Process, end float64) {
	y, until, outcome := d.y(p.Name), end, ""
	for _, e := range d.Trace {
		if e.From == p.Name && e.To == "" {
			if outcome = e.Text; e.Kind == crashKind {
				until = d.x(e.At)
			}
		}
	}
	d.printf(`<path d="M%.1f %.1fH%.1f" stroke="#bbb" stroke-dasharray="1 4"/>`, until, y, end)
	d.printf(`<path d="M%.1f %.1fH%.1f" stroke="#444" stroke-width="1.5"/>`, d.left-10, y, until)
	d.text(d.left-18, y+5, `text-anchor="end" font-size="14" font-weight="bold"`, laneName(p))
	d.text(end+8, y+4, "", outcome)
}

// ends returns an arrow's ends. One that never arrives stops short.
func (d *diagram) ends(e Entry) (x1, y1, x2, y2 float64) {
	x1, y1, x2, y2 = d.x(e.At), d.y(e.From), d.x(e.Arrived), d.y(e.To)
	if e.Arrived == 0 {
		x2, y2 = x1+24, y1+0.85*(y2-y1)
	}
	return x1, y1, x2, y2
}

func (d *diagram) colour(e Entry) int { return max(0, slices.Index(d.kinds, e.Kind)) % len(palette) }

func (d *diagram) arrow(e Entry) {
	x1, y1, x2, y2 := d.ends(e)
	dashes := ""
	if e.Arrived == 0 {
		dashes = ` stroke-dasharray="4 3"`
	}
	d.printf(`<path d="M%.1f %.1f %.1f %.1f" stroke="%s" stroke-width="1.2"%s marker-end="url(#head%d)"/>`,
		x1, y1, x2, y2, palette[d.colour(e)], dashes, d.colour(e))
}

// mark draws what must lie above the arrows.
func (d *diagram) mark(i int, e Entry) {
	x, y := d.x(e.At), d.y(e.From)
	switch {
	case e.To == "" && e.Kind == crashKind:
		d.printf(`<path d="M%.1f %.1fl14 14m0-14l-14 14" stroke="#c00" stroke-width="3"/>`, x-7, y-7)
	case e.To == "":
		d.printf(`<circle cx="%.1f" cy="%.1f" r="4"/>`, x, y)
	case d.Total <= maxLabelled:
		// The colour gives the kind, and the picture the round.
		label, _, _ := strings.Cut(strings.TrimPrefix(e.Text, e.Kind), " round=")
		label, _, _ = strings.Cut(label, " tick=")
		x1, y1, x2, y2 := d.ends(e)
		along := 0.55 + 0.1*float64(i%3)
		d.text(x1+along*(x2-x1), y1+along*(y2-y1)+4, `text-anchor="middle" font-size="11" fill="`+palette[d.colour(e)]+`"`,
			strings.TrimPrefix(strings.TrimSpace(label), "value="))
	}
}
