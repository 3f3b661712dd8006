package keys

import "time"

// pace fits a transfer's window to its line. The full window takes a minute at a
// home's upload rate, so its chunks, and all calls behind them, would time out.
type pace struct{ extra int }

const (
	firstWindow = 2
	// The window grows while chunks take less than quickChunk, and shrinks past slowChunk.
	quickChunk = 1500 * time.Millisecond
	slowChunk  = 3 * time.Second
)

func (p *pace) window() int { return firstWindow + p.extra }

// note takes the time of a call that was waited for.
func (p *pace) note(c *call) {
	switch {
	case !c.ended || c.took > slowChunk:
		p.extra = max(p.extra-1, 1-firstWindow)
	case c.took < quickChunk:
		p.extra = min(p.extra+1, maxWindow-firstWindow)
	}
}
