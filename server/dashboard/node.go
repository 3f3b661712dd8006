package dashboard

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

const (
	operationsTopic = "operations"
	// maxDepartures bounds each peer's reply.
	maxDepartures = 4
)

// Activity is what a peer tells the page beyond its status.
type Activity struct {
	ring.Operations
	// Departed says how long ago neighbours said goodbye. Only they hear it.
	Departed map[guid.ID]time.Duration    `json:"departed,omitempty"`
	Mirrors  map[string]cache.MirrorStats `json:"-"`
}

// Attach makes a node tell other peers' pages its activity, and returns it as
// the Source of its own page.
func Attach(n *dht.Node) Source {
	n.HandleAsk(operationsTopic, ring.CacheOnly, func(context.Context, []byte) []byte {
		data, _ := json.Marshal(Activity{Operations: brief(n.Operations()), Departed: departures(n.RecentEvents())}) // Numbers and strings always encode.
		return data
	})
	return node{n}
}

// brief drops the counts of zero, which would be most of each peer's reply.
func brief(o ring.Operations) ring.Operations {
	for _, outcomes := range o.Counts {
		for outcome, n := range outcomes {
			if n == 0 {
				delete(outcomes, outcome)
			}
		}
	}
	return o
}

func departures(events []ring.Event) map[guid.ID]time.Duration {
	ago := map[guid.ID]time.Duration{}
	for _, e := range slices.Backward(events) {
		if e.Kind == ring.EventDeparted && ago[e.Peer] == 0 && time.Since(e.Time) < rememberFor && len(ago) < maxDepartures {
			ago[e.Peer] = time.Since(e.Time)
		}
	}
	return ago
}

type node struct{ *dht.Node }

func (n node) RingActivity(ctx context.Context) (map[guid.ID]Activity, error) {
	mirrors := make(chan map[guid.ID]map[string]cache.MirrorStats, 1)
	go func() { mirrors <- cache.MirrorsOf(ctx, n.Node) }()
	replies, _, err := n.Ask(ctx, operationsTopic, nil)
	byPeer := <-mirrors
	if err != nil {
		return nil, err
	}
	all := make(map[guid.ID]Activity, len(replies))
	for _, reply := range replies {
		a := Activity{Mirrors: byPeer[reply.Peer]}
		if json.Unmarshal(reply.Data, &a) == nil {
			all[reply.Peer] = a
		}
	}
	return all, nil
}
