package run

import (
	"errors"
	"fmt"
	"html"
	"maps"
	"math"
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

// Grey, and then the colours of Okabe and Ito, which the colour-blind can tell apart.
var palette = []string{"#bbbbbb", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"}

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
	width, height := max(end+170, d.legendWidth()), 96+d.laneHeight*float64(len(d.Processes))-16
	d.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="sans-serif" font-size="12">`, width, height)
	d.printf(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	for i, colour := range palette {
		d.printf(`<marker id="head%d" viewBox="0 0 10 8" refX="10" refY="4" markerWidth="7" markerHeight="6" orient="auto"><path d="M0 0 10 4 0 8z" fill="%s"/></marker>`, i, colour)
	}
	d.text(16, 26, `font-size="16" font-weight="bold"`, fmt.Sprintf("%s: %d processes, %d messages", d.Algorithm, d.Nodes, d.Total))
	d.legend()
	d.cut()
	for _, p := range d.Processes {
		d.lane(p, end)
	}
	for _, e := range d.Trace {
		if e.To != "" {
			d.arrow(e)
		}
	}
	for _, e := range d.Trace {
		d.mark(e)
	}
	d.text(d.left, height-14, `fill="#666"`, fmt.Sprintf("time → (in order, not to scale; %sδ in all)", number(d.Time)))
	d.printf(`</svg>`)
}

func (d *diagram) key(kind string) (label string, width float64) {
	label = fmt.Sprintf("%s (%d)", kind, d.Messages[kind])
	return label, 46 + 6.5*float64(len(label))
}

func (d *diagram) legendWidth() float64 {
	total := 300.0
	for _, kind := range d.kinds {
		_, width := d.key(kind)
		total += width
	}
	return total
}

func (d *diagram) legend() {
	x := 16.0
	for _, kind := range d.kinds {
		label, width := d.key(kind)
		i := d.colour(kind)
		d.printf(`<path d="M%.1f 48h24" stroke="%s" stroke-width="1.4" marker-end="url(#head%d)"/>`, x, palette[i], i)
		d.text(x+30, 52, "", label)
		x += width
	}
	d.text(x, 52, `fill="#666"`, "● outcome, ✕ crash, dashed: never arrives")
}

func (d *diagram) lane(p Process, end float64) {
	y, until := d.y(p.Name), end
	var outcomes []Entry // the last of each kind
	for _, e := range d.Trace {
		if e.From != p.Name || e.To != "" {
			continue
		}
		outcomes = append(slices.DeleteFunc(outcomes, func(o Entry) bool { return o.Kind == e.Kind }), e)
		if e.Kind == CrashKind {
			until = d.x(e.At)
		}
	}
	d.printf(`<path d="M%.1f %.1fH%.1f" stroke="#bbb" stroke-dasharray="1 4"/>`, until, y, end)
	d.printf(`<path d="M%.1f %.1fH%.1f" stroke="#444" stroke-width="1.5"/>`, d.left-10, y, until)
	d.text(d.left-18, y+5, `text-anchor="end" font-size="14" font-weight="bold"`, laneName(p))
	outcomes = outcomes[max(0, len(outcomes)-3):]
	for i, e := range outcomes {
		d.text(end+8, y+11+14*float64(i)-7*float64(len(outcomes)), "", brief(e.Text))
	}
}

// brief leaves out what the picture shows anyway.
func brief(text string) string {
	text, _, _ = strings.Cut(text, " round=")
	text, _, _ = strings.Cut(text, " tick=")
	return strings.TrimSpace(strings.Replace(text, "value=", "", 1))
}

// cut joins the moments at which a snapshot recorded the processes.
func (d *diagram) cut() {
	var points []string
	for _, p := range d.Processes {
		for _, e := range d.Trace {
			if e.From == p.Name && e.To == "" && e.Kind == RecordedKind {
				points = append(points, fmt.Sprintf("%.1f,%.1f %.1[1]f,%.1[3]f", d.x(e.At), d.y(p.Name)-14, d.y(p.Name)+14))
			}
		}
	}
	if len(points) > 0 {
		d.printf(`<polyline points="%s" fill="none" stroke="#f0e442" stroke-width="7" stroke-linejoin="round"/>`, strings.Join(points, " "))
	}
}

// curve is a quadratic Bézier curve: its start, control point and end.
type curve struct{ x, y [3]float64 }

// curve bends an arrow that crosses other lanes, or it could pass for two arrows
// end to end. One that never arrives stops short.
func (d *diagram) curve(e Entry) curve {
	x1, y1, x2, y2 := d.x(e.At), d.y(e.From), d.x(e.Arrived), d.y(e.To)
	if e.Arrived == 0 {
		x2, y2 = x1+24, y2-(y2-y1)*0.1
	}
	bend := 0.5
	if math.Abs(y2-y1) > d.laneHeight {
		bend = 0.15
	}
	return curve{[3]float64{x1, x1 + bend*(x2-x1), x2}, [3]float64{y1, (y1 + y2) / 2, y2}}
}

func (c curve) at(t float64) (x, y float64) {
	mix := func(p [3]float64) float64 { return (1-t)*(1-t)*p[0] + 2*t*(1-t)*p[1] + t*t*p[2] }
	return mix(c.x), mix(c.y)
}

// colour is an index into palette.
func (d *diagram) colour(kind string) int {
	if chatter(kind) {
		return 0
	}
	return 1 + max(0, slices.Index(d.kinds, kind))%(len(palette)-1)
}

// chatter reports whether messages of a kind should fade into the background.
func chatter(kind string) bool { return kind == "ack" || kind == "beat" }

func (d *diagram) arrow(e Entry) {
	c, colour, dashes := d.curve(e), d.colour(e.Kind), ""
	if e.Arrived == 0 {
		dashes = ` stroke-dasharray="4 3"`
	}
	d.printf(`<path d="M%.1f %.1fQ%.1f %.1f %.1f %.1f" fill="none" stroke="%s" stroke-width="1.2"%s marker-end="url(#head%d)"/>`,
		c.x[0], c.y[0], c.x[1], c.y[1], c.x[2], c.y[2], palette[colour], dashes, colour)
}

// mark draws what must lie above the arrows.
func (d *diagram) mark(e Entry) {
	x, y := d.x(e.At), d.y(e.From)
	switch {
	case e.To == "" && e.Kind == CrashKind:
		d.printf(`<path d="M%.1f %.1fl14 14m0-14l-14 14" stroke="#c00" stroke-width="3"/>`, x-7, y-7)
	case e.To == "":
		d.printf(`<circle cx="%.1f" cy="%.1f" r="4"/>`, x, y)
	case d.Total <= maxLabelled:
		// Near the arrow's head, and clear of the lanes that it crosses.
		lanes := max(1, math.Abs(d.y(e.To)-y)/d.laneHeight)
		x, y = d.curve(e).at(1 - 0.35/lanes)
		if label := brief(strings.TrimPrefix(e.Text, e.Kind)); label != "" {
			d.text(x, y+4, `text-anchor="middle" font-size="11" fill="`+palette[d.colour(e.Kind)]+`"`, label)
		}
	}
}
