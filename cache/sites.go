package cache

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const (
	// maxMirrorList bounds the list as guests are sent it.
	maxMirrorList = 256 << 10
	// listTimeout is how long a request waits to learn of the ring's mirrors.
	listTimeout = 3 * time.Second
)

// site is a mirror as this peer runs it. It does not change.
type site struct {
	Mirror
	access   *origin.Access
	counters *counters
}

// setSites replaces the ring's mirrors.
func (c *Cache) setSites(list []Mirror) {
	before := *c.sites.Load()
	sites := make([]*site, len(list))
	for i, m := range list {
		if same := slices.IndexFunc(before, func(s *site) bool { return reflect.DeepEqual(s.Mirror, m) }); same >= 0 {
			sites[i] = before[same]
		} else {
			sites[i] = &site{m, c.origins.NewAccess(m.hosts(), m.Login, m.CA), c.countersOf(m.Name)}
		}
	}
	c.sites.Store(&sites)
	for _, s := range before {
		if !slices.Contains(sites, s) {
			s.access.Close()
		}
	}
}

// applyMirrors takes a new value of the ring's setting.
func (c *Cache) applyMirrors(value []byte) {
	list, err := decodeList[Mirror](value)
	if err != nil {
		c.log.Error("cannot read the ring's mirrors; check that all members run the same version", "error", err)
		return
	}
	c.setSites(list)
	c.tellGuests(nil)
}

func decodeList[T any](value []byte) (list []T, err error) {
	if len(value) > 0 {
		err = json.Unmarshal(value, &list)
	}
	return list, err
}

func (c *Cache) siteNamed(name string) *site {
	for _, s := range *c.sites.Load() {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// findSite is siteNamed, which asks the ring before it gives up.
func (c *Cache) findSite(ctx context.Context, name string) *site {
	if s := c.siteNamed(name); s != nil {
		return s
	}
	_ = c.learnSites(ctx) // the caller reports the name as unknown
	return c.siteNamed(name)
}

// allSites returns the ring's mirrors, and waits for them if this peer knows none yet.
func (c *Cache) allSites(ctx context.Context) []*site {
	if len(*c.sites.Load()) == 0 {
		_ = c.learnSites(ctx) // then there are none
	}
	return *c.sites.Load()
}

func (c *Cache) learnSites(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if c.mirrorSetting != nil {
		return c.mirrorSetting.Refresh(ctx)
	}
	select {
	case <-c.told:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: no member has told this guest of the ring's mirrors yet; see `peer status`", kv.ErrUnavailable)
	}
}

// ListMirrors returns the ring's mirrors by name, without their secrets. If the
// ring cannot say, they are those that this peer knew last.
func (c *Cache) ListMirrors(ctx context.Context) ([]Mirror, error) {
	err := c.learnSites(ctx)
	list := c.mirrorsFor(c.ring.Role())
	if len(list) == 0 {
		return list, err
	}
	for i, m := range list {
		list[i] = m.forShow()
	}
	return list, nil
}

func (m Mirror) forShow() Mirror {
	m.Login, m.CA, m.URL, m.Also = "", "", m.shown(), slices.Clone(m.Also)
	for i, host := range m.Also {
		m.Also[i] = origin.Redacted(host)
	}
	return m
}

func (c *Cache) mirrorsFor(role ring.Role) []Mirror {
	list := []Mirror{}
	for _, s := range *c.sites.Load() {
		list = append(list, s.toldTo(role))
	}
	return list
}

// AddMirror adds a mirror for the whole ring, and returns it without its secrets.
// One that has the name and differs is an error, unless replace is set.
func (c *Cache) AddMirror(ctx context.Context, m Mirror, replace bool) (Mirror, error) {
	if err := m.complete(); err != nil {
		return Mirror{}, fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	return m.forShow(), changeList(ctx, c, c.mirrorSetting, func(list []Mirror) ([]Mirror, error) {
		i, exists := slices.BinarySearchFunc(list, m, func(a, b Mirror) int { return strings.Compare(a.Name, b.Name) })
		switch {
		case !exists:
			list = slices.Insert(list, i, m)
		case replace || reflect.DeepEqual(list[i], m):
			list[i] = m
		default:
			return nil, fmt.Errorf("%w: the mirror %s exists with other settings; give --replace to change it", kv.ErrCondition, m.Name)
		}
		size := 0
		for _, each := range list {
			size += len(marshal(each.toldTo(ring.Guest)))
		}
		if size > maxMirrorList {
			return nil, fmt.Errorf("%w: the ring has too many mirrors; remove some first", kv.ErrTooLarge)
		}
		return list, nil
	})
}

// RemoveMirror removes a mirror from the ring. What it fetched stays until it is
// evicted or purged.
func (c *Cache) RemoveMirror(ctx context.Context, name string) error {
	name = strings.ToLower(strings.Trim(name, pasted+"/"))
	return changeList(ctx, c, c.mirrorSetting, func(list []Mirror) ([]Mirror, error) {
		i := slices.IndexFunc(list, func(m Mirror) bool { return m.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("%w: the ring has no mirror %.64q; see `peer mirror list`", kv.ErrNotFound, origin.Redacted(name))
		}
		return slices.Delete(list, i, i+1), nil
	})
}

// changeList edits a setting that holds a list in JSON. It is nil on a guest.
func changeList[T any](ctx context.Context, c *Cache, setting ring.Setting, edit func([]T) ([]T, error)) error {
	if setting == nil {
		return c.membersOnly()
	}
	return setting.Change(ctx, func(old []byte) ([]byte, error) {
		list, err := decodeList[T](old)
		if err == nil {
			list, err = edit(list)
		}
		return marshal(list), err
	})
}

func (c *Cache) membersOnly() error {
	return fmt.Errorf("%w: this peer joined with the role %q; run that on a member", kv.ErrDenied, c.ring.Role())
}
