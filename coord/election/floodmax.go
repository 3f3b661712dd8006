package election

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// FloodMax is the synchronous election for any connected graph whose diameter is
// known. In each tick a process tells its neighbours the highest ID that it has
// seen. After D ticks and 2E·D messages, that ID has reached everyone.
type FloodMax struct {
	coord.Place

	highest guid.ID
}

// Send implements coord.Synchronous.
func (f *FloodMax) Send(tick int) (out []coord.Letter) {
	if tick == 1 {
		f.highest = f.Self()
	}
	for _, peer := range f.Neighbours() {
		out = append(out, coord.Letter{Peer: peer, Message: coord.Message{Kind: Election, ID: f.highest}})
	}
	return out
}

// Receive implements coord.Synchronous.
func (f *FloodMax) Receive(tick int, inbox []coord.Letter) {
	for _, l := range inbox {
		if f.highest.Less(l.ID) {
			f.highest = l.ID
		}
	}
	if d := f.Graph.Diameter(); tick == max(d, 1) {
		f.Report(coord.Outcome{Kind: coord.Elected, ID: f.highest, Round: d})
	}
}
