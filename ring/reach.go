package ring

import (
	"fmt"

	"github.com/kringle/kringle/guid"
)

// Way is how a link gets from one peer to another.
type Way string

// The ways, best first.
const (
	// Direct is a connection that one peer dialled to the other.
	Direct Way = "direct"
	// Punched is a connection that both dialled at once, through their NATs.
	Punched Way = "punched"
	// Relayed is a connection through a third member, which cannot read it.
	Relayed Way = "relayed"
	// Unreachable is a peer that others can neither dial nor reach through a relay.
	Unreachable Way = "unreachable"
)

// Reach says how a peer is linked to the members of its ring.
type Reach struct {
	// Way is the worst of its links.
	Way Way `json:"way"`
	// Relays pass connections on to a member that cannot be dialled.
	Relays []guid.ID `json:"relays,omitempty"`
	// Punched and Relayed list the members to which its links are not direct.
	Punched []guid.ID `json:"punched,omitempty"`
	Relayed []guid.ID `json:"relayed,omitempty"`
	// Problem gives the cause and the next step if Way is Unreachable.
	Problem string `json:"problem,omitempty"`
}

// RelayWarning says so if half of the members or more have the same one relay.
// reaches has an element for each member.
func RelayWarning(reaches []Reach) string {
	dependants := map[guid.ID]int{}
	for _, r := range reaches {
		if len(r.Relays) == 1 {
			dependants[r.Relays[0]]++
		}
	}
	for _, r := range reaches {
		if len(r.Relays) == 1 && 2*dependants[r.Relays[0]] >= len(reaches) {
			return fmt.Sprintf("peer %s is the only relay of %d of the %d members, so the ring depends on it; "+
				"add a member that all can dial, or forward the port of another", r.Relays[0].Short(), dependants[r.Relays[0]], len(reaches))
		}
	}
	return ""
}
