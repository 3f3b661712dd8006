package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const (
	listTopic = "cache/list"
	// listRoom is for one page of all members' replies together.
	listRoom = 2 << 20
)

// File is one URL that the ring holds.
type File struct {
	// URL is the origin's, without its secrets.
	URL    string `json:"url"`
	Status int    `json:"status"`
	Size   int64  `json:"size"`
	// Checked is when the origin last confirmed it.
	Checked time.Time `json:"checked"`
	// Copies counts the members that hold it, and the guest that asked.
	Copies int  `json:"copies"`
	Pinned bool `json:"pinned,omitempty"`
}

type listOrder struct {
	selector
	After string `json:"after"`
	Room  int    `json:"room"`
}

type listPage struct {
	Files []File `json:"files"`
	More  bool   `json:"more"`
}

// List yields what the ring holds below a prefix, in the order of URLs. If a
// member did not answer, it ends with an error.
func (c *Cache) List(ctx context.Context, prefix string) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		if err := c.list(ctx, prefix, func(f File) bool { return yield(f, nil) }); err != nil {
			yield(File{}, err)
		}
	}
}

func (c *Cache) list(ctx context.Context, prefix string, each func(File) bool) error {
	order := listOrder{selector: selector{All: true}, Room: listRoom / (len(c.nearest(guid.ID{})) + 1)}
	prefix, _ = asPrefix(prefix, true)
	if prefix != "" {
		places, err := c.places(ctx, prefix)
		if err != nil {
			return err
		}
		order.selector = *prefixesOf(places)
		// A prefix may end anywhere, also within a host's name.
		order.Prefixes = append(order.Prefixes, plainURL(prefix))
	}
	var missed error
	for {
		replies, unreached, err := c.askAll(ctx, listTopic, marshal(order), c.answerList)
		if err != nil {
			return err
		}
		if len(unreached) > 0 {
			missed = fmt.Errorf("%w: some members did not answer, so the list is incomplete; see `peer status --ring`", kv.ErrUnavailable)
		}
		page := mergePages(replies)
		for _, f := range page.Files {
			if !each(f) {
				return nil
			}
			order.After = f.URL
		}
		if !page.More {
			return missed
		}
	}
}

// mergePages goes as far as every member's page does.
func mergePages(replies []ring.Reply) (all listPage) {
	var end string
	for _, r := range replies {
		var page listPage
		if json.Unmarshal(r.Data, &page) != nil || len(page.Files) == 0 {
			continue
		}
		all.Files = append(all.Files, page.Files...)
		if last := page.Files[len(page.Files)-1].URL; page.More && (!all.More || last < end) {
			all.More, end = true, last
		}
	}
	all.Files = slices.DeleteFunc(all.Files, func(f File) bool { return all.More && f.URL > end })
	all.Files = merged(all.Files, func(a, b int) int { return a + b })
	return all
}

// merged sorts files, and keeps the newest of each URL.
func merged(files []File, copies func(a, b int) int) (unique []File) {
	slices.SortFunc(files, func(a, b File) int { return cmp.Or(strings.Compare(a.URL, b.URL), b.Checked.Compare(a.Checked)) })
	for _, f := range files {
		if last := len(unique) - 1; last >= 0 && unique[last].URL == f.URL {
			unique[last].Copies = copies(unique[last].Copies, f.Copies)
		} else {
			unique = append(unique, f)
		}
	}
	return unique
}

func (c *Cache) answerList(_ context.Context, request []byte) []byte {
	var order listOrder
	if json.Unmarshal(request, &order) != nil {
		return nil
	}
	matches := order.matcher()
	var files []File
	for _, o := range c.store.Objects() {
		// Matching the URL as shown keeps a prefix from probing for a secret.
		shown := objects.Head{URL: origin.Redacted(o.Head.URL)}
		if shown.URL > order.After && matches(&shown) && (!o.Head.Bodiless || origin.ImageOf(shown.URL).IsTag()) {
			files = append(files, File{shown.URL, o.Head.Status, o.Size, o.Head.Checked, 1, o.Pinned})
		}
	}
	page := listPage{Files: merged(files, func(int, int) int { return 1 })}
	room := min(order.Room, listRoom)
	for i, f := range page.Files {
		room -= len(marshal(f))
		if room < 0 && i > 0 {
			page.Files, page.More = page.Files[:i], true
			break
		}
	}
	return marshal(page)
}
