package dashboard

import (
	"context"
	"encoding/json"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

const operationsTopic = "operations"

// Attach makes a node tell other peers' pages its counters, and returns it as
// the Source of its own page.
func Attach(n *dht.Node) Source {
	n.HandleAsk(operationsTopic, ring.CacheOnly, func(context.Context, []byte) []byte {
		data, _ := json.Marshal(brief(n.Operations())) // Numbers and strings always encode.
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

type node struct{ *dht.Node }

func (n node) RingOperations(ctx context.Context) (map[guid.ID]ring.Operations, error) {
	replies, _, err := n.Ask(ctx, operationsTopic, nil)
	if err != nil {
		return nil, err
	}
	counters := make(map[guid.ID]ring.Operations, len(replies))
	for _, reply := range replies {
		var o ring.Operations
		if json.Unmarshal(reply.Data, &o) == nil {
			counters[reply.Peer] = o
		}
	}
	return counters, nil
}
