// Package progress shows how far a benchmark has come.
package progress

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Bar is one stage's progress bar.
type Bar struct{ bar *progressbar.ProgressBar }

// New starts a bar on w, which should be a terminal. A nil w shows nothing.
func New(w io.Writer, stage string, total int) Bar {
	if w == nil {
		w = io.Discard
	}
	return Bar{progressbar.NewOptions(max(total, 1),
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(stage), progressbar.OptionSetWidth(30),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

// Set says how much of the total is done. A bar that cannot be drawn is no
// reason to stop an experiment.
func (b Bar) Set(done int) { _ = b.bar.Set(done) }

// Done wipes the bar off the screen.
func (b Bar) Done() { _ = b.bar.Finish() }
