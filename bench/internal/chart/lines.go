package chart

import (
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

// Lines is a panel of curves, with a vertical axis that starts at zero and a legend below.
type Lines struct {
	Title            string // says what the vertical axis shows
	XLabel           string
	XFormat, YFormat stats.Format
	LogX             bool
	Lines            []Line
}

// Line is one contender's curve.
type Line struct {
	Label  string
	Color  color.Color
	Points []result.Point
}

const (
	legendHeight = 20
	markedPoints = 12 // a curve with more is drawn without dots
)

func (Lines) height() vg.Length { return 250 }
func (Lines) margin() vg.Length { return 0 }

func (l Lines) draw(c draw.Canvas) error {
	drawTitle(c, l.Title)
	p := plot.New()
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, rule
	p.Add(grid)
	for i := len(l.Lines) - 1; i >= 0; i-- { // the first ends up on top
		if err := l.Lines[i].addTo(p); err != nil {
			return err
		}
	}
	styleAxis(&p.X, l.XFormat, l.LogX)
	styleAxis(&p.Y, l.YFormat, false)
	p.X.Label.Text = l.XLabel
	p.Y.Min, p.Y.Max = 0, p.Y.Max*1.06
	p.Draw(draw.Crop(c, 0, 0, legendHeight, -titleHeight))

	at := vg.Point{X: c.Min.X, Y: c.Min.Y + 5}
	for _, line := range l.Lines {
		c.StrokeLine2(draw.LineStyle{Color: line.Color, Width: 3}, at.X, at.Y, at.X+14, at.Y)
		label := style(10.5, ink)
		c.FillText(label, vg.Point{X: at.X + 18, Y: at.Y}, line.Label)
		at.X += 28 + widerFont*label.Width(line.Label)
	}
	return nil
}

func (l Line) addTo(p *plot.Plot) error {
	points := make(plotter.XYs, len(l.Points))
	for i, point := range l.Points {
		points[i] = plotter.XY(point)
	}
	curve, dots, err := plotter.NewLinePoints(points)
	if err != nil {
		return err
	}
	curve.Color, curve.Width = l.Color, 2
	p.Add(curve)
	if len(points) <= markedPoints {
		dots.GlyphStyle = draw.GlyphStyle{Color: l.Color, Radius: 2.5, Shape: draw.CircleGlyph{}}
		p.Add(dots)
	}
	return nil
}

func styleAxis(axis *plot.Axis, format stats.Format, log bool) {
	small := style(10, faint)
	axis.Label.TextStyle.Font, axis.Label.TextStyle.Color, axis.Label.Padding = small.Font, faint, 4
	axis.Tick.Label.Font, axis.Tick.Label.Color = small.Font, faint
	axis.Color, axis.Tick.Color, axis.Tick.Length = faint, faint, 3
	if log {
		axis.Scale = plot.LogScale{}
	}
	axis.Tick.Marker = plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		for _, v := range roundValues(low, high, log) {
			ticks = append(ticks, plot.Tick{Value: v, Label: format(v)})
		}
		return ticks
	})
}

// roundValues returns the powers of ten in a range, or else up to eight multiples of 1, 2 or 5 times such a power.
func roundValues(low, high float64, powers bool) (values []float64) {
	if powers {
		for v := math.Pow(10, math.Ceil(math.Log10(low))); v <= high; v *= 10 {
			values = append(values, v)
		}
		return values
	}
	step := math.Pow(10, math.Floor(math.Log10((high-low)/7)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > 7 {
			step *= factor
		}
	}
	for n := math.Ceil(low / step); n*step <= high; n++ {
		values = append(values, n*step)
	}
	return values
}
