package p2p

import (
	"context"
	"errors"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
)

// offerKeys draws keys, and returns the one whose GUID the admitting member chooses.
func offerKeys(c *connection) (trust.Key, error) {
	keys, offer := map[guid.ID]trust.Key{}, &wire.Offer{}
	for range wire.MaxOffer {
		key := trust.NewKey()
		id := key.Public().ID()
		keys[id] = key
		offer.GUIDs = append(offer.GUIDs, id)
	}
	if err := c.say(offer); err != nil {
		return nil, err
	}
	chosen, err := expect[*wire.Offer](c)
	if err != nil {
		return nil, err
	}
	if len(chosen.GUIDs) != 1 || keys[chosen.GUIDs[0]] == nil {
		return nil, errors.New("the member chose a GUID that this peer did not offer")
	}
	return keys[chosen.GUIDs[0]], nil
}

// chooseKey is the member's half of offerKeys.
func (t *Transport) chooseKey(ctx context.Context, c *connection) error {
	offer, err := expect[*wire.Offer](c)
	if err != nil {
		return err
	}
	if len(offer.GUIDs) == 0 {
		return errors.New("the joiner offered no GUID")
	}
	chosen, err := t.handler.Choose(ctx, offer.GUIDs)
	if err != nil {
		return errors.Join(err, c.say(&wire.Judgement{Ruling: wire.NotNow}))
	}
	return c.say(&wire.Offer{GUIDs: []guid.ID{chosen}})
}
