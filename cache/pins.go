package cache

import (
	"context"
	"fmt"
	"slices"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/kv"
)

// pin is one entry of the ring's setting.
type pin struct {
	// URL is what was pinned, or the prefix followed by *.
	URL string `json:"url"`
	selector
}

// pinSet is the pins, as a member applies them.
type pinSet struct {
	list    []pin
	matches func(*objects.Head) bool
}

func (c *Cache) applyPins(value []byte) {
	list, err := decodeList[pin](value)
	if err != nil {
		c.log.Error("cannot read the ring's pins; check that all members run the same version", "error", err)
		return
	}
	var all selector
	for _, p := range list {
		all.Names, all.Prefixes = append(all.Names, p.Names...), append(all.Prefixes, p.Prefixes...)
	}
	c.pins.Store(&pinSet{list, all.matcher()})
	select {
	case c.repinned <- struct{}{}:
	default:
	}
	select {
	case <-c.opened:
		c.store.Repin()
	default: // the store asks as it opens
	}
}

func (c *Cache) isPinned(h *objects.Head) bool { return c.pins.Load().matches(h) }

// notePinned is isPinned for the store, which asks about each new object.
func (c *Cache) notePinned(h *objects.Head) bool {
	pinned := c.isPinned(h)
	if pinned {
		c.unsecured.Store(true)
	}
	return pinned
}

func (p place) pinned(prefix bool) string {
	if prefix {
		return p.prefix() + "*"
	}
	return p.url
}

// Pin fetches a URL or an image, and keeps it on two members, safe from eviction.
// A prefix fetches nothing, and keeps all below it that the ring holds or gets.
func (c *Cache) Pin(ctx context.Context, text string, prefix bool) (Fetched, error) {
	if c.pinSetting == nil {
		return Fetched{}, c.membersOnly()
	}
	text, prefix = asPrefix(text, prefix)
	places, err := c.places(ctx, text)
	if err != nil {
		return Fetched{}, err
	}
	added, w := pin{URL: places[0].pinned(prefix)}, walk{Cache: c}
	if prefix {
		added.Prefixes = []string{places[0].prefix()}
	} else if err := w.visit(ctx, places[0]); err != nil {
		return Fetched{}, err
	}
	added.Names, w.URL = w.names, origin.Redacted(added.URL)
	err = changeList(ctx, c, c.pinSetting, func(list []pin) ([]pin, error) {
		return append(slices.DeleteFunc(list, func(p pin) bool { return p.URL == added.URL }), added), nil
	})
	if err != nil {
		return Fetched{}, err
	}
	return w.Fetched, c.secureNow(&added)
}

// secureNow returns once a second member has what this one holds of a pin.
func (c *Cache) secureNow(p *pin) error {
	matches, held := p.matcher(), map[string]bool{}
	for _, o := range c.store.Objects() {
		if !matches(o.Head) {
			continue
		}
		held[nameOf(o.Head.URL)] = true
		if peer, ok := c.nextHolder(o.Head.Key); ok && !c.offer(peer, o.Head) {
			return fmt.Errorf("%w: the pin is set, but peer %s did not take a second copy of %s; check its --cache-size, and mirror an origin that has a private address",
				kv.ErrUnavailable, peer.Short(), origin.Redacted(o.Head.URL))
		}
	}
	if slices.ContainsFunc(p.Names, func(name string) bool { return !held[name] }) {
		return fmt.Errorf("%w: the pin is set, but this member's cache has no room for its files; raise --cache-size, and pin again", kv.ErrDiskFull)
	}
	return nil
}

// Unpin lets what Pin kept be evicted again.
func (c *Cache) Unpin(ctx context.Context, text string, prefix bool) error {
	text, prefix = asPrefix(text, prefix)
	places, err := c.places(ctx, text)
	if err != nil {
		return err
	}
	meant := func(p pin) bool {
		return slices.ContainsFunc(places, func(at place) bool {
			typed := plainURL(at.pinned(prefix))
			return typed == plainURL(p.URL) || typed == plainURL(origin.Redacted(p.URL))
		})
	}
	return changeList(ctx, c, c.pinSetting, func(list []pin) ([]pin, error) {
		if !slices.ContainsFunc(list, meant) {
			return nil, fmt.Errorf("%w: %.200q is not pinned; `peer cache pin` lists the pins", kv.ErrNotFound, origin.Redacted(text))
		}
		return slices.DeleteFunc(list, meant), nil
	})
}

// Pins lists what is pinned. A prefix ends in *.
func (c *Cache) Pins(ctx context.Context) ([]string, error) {
	if c.pinSetting == nil {
		return nil, c.membersOnly()
	}
	err := c.pinSetting.Refresh(ctx)
	urls := []string{}
	for _, p := range c.pins.Load().list {
		urls = append(urls, origin.Redacted(p.URL))
	}
	slices.Sort(urls)
	return urls, err
}
