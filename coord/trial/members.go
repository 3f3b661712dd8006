package trial

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

const defaultNodes = 8

// chooseMembers returns the processes in ring order.
func (p *Plan) chooseMembers(peers []guid.ID) (members []guid.ID, err error) {
	order := strings.ToLower(strings.TrimSpace(p.IDs))
	listed := !slices.Contains([]string{"", "random", "worst", "sorted"}, order)
	most := cmp.Or(p.About.maxNodes, MaxNodes)
	switch {
	case p.Nodes < 0 || p.Nodes > most:
		return nil, fmt.Errorf("%s runs on 1 to %d nodes, not %d", p.About.Name, most, p.Nodes)
	case listed:
		if members, err = p.resolveList(order, peers); err != nil {
			return nil, fmt.Errorf("ids takes random, worst, sorted or a list such as 3,7,5: %w", err)
		}
	case p.Live:
		members = slices.SortedFunc(slices.Values(peers), guid.ID.Compare)
	default:
		for k := range uint32(cmp.Or(p.Nodes, defaultNodes)) {
			members = append(members, coord.Number(k+1))
		}
	}
	if p.Live {
		most = min(most, MaxLiveNodes)
	}
	switch {
	case p.Nodes != 0 && p.Nodes != len(members):
		return nil, fmt.Errorf("ids lists %d processes, but nodes is %d: leave out nodes", len(members), p.Nodes)
	case len(members) > most:
		return nil, fmt.Errorf("this run takes at most %d processes, not %d: list fewer in ids", most, len(members))
	case order == "worst":
		members = p.About.worst(members)
	case order == "random", order == "" && !p.Live:
		p.rand("order").Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	}
	if p.About.onOverlay && !p.Live {
		p.spread(members)
	}
	return members, nil
}

// spread scatters numbered processes over the ring of GUIDs, in the order of
// their numbers, so that they have prefixes to route by.
func (p *Plan) spread(members []guid.ID) {
	r, sorted := p.rand("spread"), slices.SortedFunc(slices.Values(members), guid.ID.Compare)
	places := make([]uint64, len(members))
	for i := range places {
		places[i] = r.Uint64()
	}
	slices.Sort(places)
	for i, id := range members {
		rank, _ := slices.BinarySearchFunc(sorted, id, guid.ID.Compare)
		members[i].Hi = places[rank]
	}
}

// worst rearranges sorted IDs into the order that costs the algorithm most.
func (a Algorithm) worst(sorted []guid.ID) []guid.ID {
	slices.Reverse(sorted)
	if !a.halves {
		return sorted
	}
	// In bit-reversed order, every second active process survives each round.
	var members []guid.ID
	width := bits.Len(uint(len(sorted) - 1))
	for i := range uint32(1) << width {
		if j := int(bits.Reverse32(i) >> (32 - width)); j < len(sorted) {
			members = append(members, sorted[j])
		}
	}
	return members
}

func (p *Plan) resolveList(list string, among []guid.ID) (ids []guid.ID, err error) {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		id, err := p.resolve(name, among)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return nil, errors.New("the list is empty")
	}
	return ids, nil
}

// resolve finds the process that a user means. Among none, any number will do.
func (p *Plan) resolve(name string, among []guid.ID) (guid.ID, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	number, err := strconv.ParseUint(name, 10, 32)
	switch {
	case len(among) == 0 && err != nil:
		return guid.ID{}, fmt.Errorf("%q is not a number from 0 to 4294967295", name)
	case len(among) == 0:
		return coord.Number(uint32(number)), nil
	case name == "highest":
		return slices.MaxFunc(among, guid.ID.Compare), nil
	case name == "lowest":
		return slices.MinFunc(among, guid.ID.Compare), nil
	}
	var found []guid.ID
	for _, id := range among {
		if p.Live && strings.HasPrefix(id.String(), name) || !p.Live && err == nil && id.Lo == number {
			found = append(found, id)
		}
	}
	switch {
	case len(found) == 0 || name == "":
		return guid.ID{}, fmt.Errorf("there is no process %q: choose highest, lowest or one of %s",
			name, coord.Names(slices.SortedFunc(slices.Values(among), guid.ID.Compare)))
	case len(found) > 1:
		return guid.ID{}, fmt.Errorf("%q starts several GUIDs (%s): give more digits", name, coord.Names(found))
	}
	return found[0], nil
}
