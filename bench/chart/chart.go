// Package chart draws the benchmarks' plots, all in one style.
package chart

import (
	"bytes"
	"cmp"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Chart is a line chart, or a bar chart if it has Groups.
type Chart struct {
	Title, XLabel, YLabel string
	// LogX puts X on a logarithmic axis, with a tick at each X of the first series.
	LogX bool
	// Groups names the groups of bars. Each series then has one Y per group, and no X.
	Groups []string
	Series []Series
	// Panels, if set, are drawn two abreast in place of all the above.
	Panels []Chart
}

// Series is one line, or one colour of bars.
type Series struct {
	Name string
	X, Y []float64
	// Reference draws a dashed line without marks, for figures that were not measured.
	Reference bool
}

// These stay apart for colour-blind readers.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {120, 120, 120, 255}, {204, 121, 167, 255}, {230, 159, 0, 255},
}

// CheckPath tells before a long experiment whether Save could write to path.
// An empty path, which asks for no plot, is fine.
func CheckPath(path string) error {
	if path == "" {
		return nil
	}
	if ext := strings.ToLower(filepath.Ext(path)); ext != ".svg" && ext != ".png" {
		return fmt.Errorf("cannot draw %q: give a name that ends in .svg or .png", path)
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("cannot draw %q: create the folder %q first", path, filepath.Dir(path))
	}
	return nil
}

// Save writes the chart as SVG or PNG, by the ending of path. The Y axis starts at zero.
func (c Chart) Save(path string) error {
	panels, tiles := c.Panels, draw.Tiles{Rows: (len(c.Panels) + 1) / 2, Cols: 2, PadX: vg.Centimeter, PadY: vg.Centimeter}
	width, height := 26*vg.Centimeter, vg.Length(tiles.Rows)*9*vg.Centimeter
	if len(panels) == 0 {
		panels, tiles = []Chart{c}, draw.Tiles{Rows: 1, Cols: 1}
		width, height = 18*vg.Centimeter, 11*vg.Centimeter
	}
	canvas, err := draw.NewFormattedCanvas(width, height, strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), "."))
	if err != nil {
		return err
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, panel := range panels {
		p, err := panel.plot()
		if err != nil {
			return err
		}
		p.Draw(tiles.At(page, i%tiles.Cols, i/tiles.Cols))
	}
	var image bytes.Buffer
	if _, err := canvas.WriteTo(&image); err != nil {
		return err
	}
	return os.WriteFile(path, image.Bytes(), 0o666)
}

func (c Chart) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, c.XLabel, c.YLabel
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, 8
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{225}
	p.Add(grid)
	add := c.addLine
	if len(c.Groups) > 0 {
		add = c.addBars
	}
	for i := range c.Series {
		if err := add(p, i); err != nil {
			return nil, fmt.Errorf("drawing %q: %w", c.Series[i].Name, err)
		}
	}
	// The room at the top is for the legend.
	p.Y.Min, p.Y.Max = 0, cmp.Or(p.Y.Max, 1)*(1.05+0.07*float64(len(c.Series)))
	return p, nil
}

func (c Chart) addLine(p *plot.Plot, i int) error {
	s := c.Series[i]
	points := make(plotter.XYs, min(len(s.X), len(s.Y)))
	for j := range points {
		points[j] = plotter.XY{X: s.X[j], Y: s.Y[j]}
	}
	line, marks, err := plotter.NewLinePoints(points)
	if err != nil {
		return err
	}
	line.Color, line.Width = palette[i%len(palette)], 1.5
	marks.Color, marks.Shape = line.Color, draw.CircleGlyph{}
	if s.Reference {
		line.Dashes = plotutil.Dashes(1)
		p.Add(line)
		p.Legend.Add(s.Name, line)
	} else {
		p.Add(line, marks)
		p.Legend.Add(s.Name, line, marks)
	}
	if c.LogX && i == 0 && len(s.X) > 0 {
		var ticks plot.ConstantTicks
		for _, x := range s.X {
			ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprintf("%.8g", x)})
		}
		p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, ticks
		p.X.Min, p.X.Max = p.X.Min/1.3, p.X.Max*1.3
	}
	return nil
}

func (c Chart) addBars(p *plot.Plot, i int) error {
	width := min(8*vg.Centimeter/vg.Length(len(c.Groups)*len(c.Series)), vg.Centimeter)
	bars, err := plotter.NewBarChart(plotter.Values(c.Series[i].Y), width)
	if err != nil {
		return err
	}
	bars.Color, bars.LineStyle.Width = palette[i%len(palette)], 0
	bars.Offset = width * vg.Length(2*i+1-len(c.Series)) / 2
	p.Add(bars)
	p.Legend.Add(c.Series[i].Name, bars)
	p.NominalX(c.Groups...)
	p.X.Min, p.X.Max = -0.5, float64(len(c.Groups))-0.5
	return nil
}
