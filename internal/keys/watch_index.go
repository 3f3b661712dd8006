package keys

import (
	"iter"
	"slices"

	"github.com/kringle/kringle/internal/wire"
)

// watchIndex finds the subscriptions that a key matches, without a look at the others.
type watchIndex struct {
	byPattern map[wire.Pattern][]*subscription
	// lengths holds those of the prefixes in order, and prefixes how many have each.
	lengths  []int
	prefixes map[int]int
	// list has all subscriptions, in an order that does not depend on chance.
	list []*subscription
}

func (x *watchIndex) add(s *subscription) {
	if x.byPattern == nil {
		x.byPattern, x.prefixes = map[wire.Pattern][]*subscription{}, map[int]int{}
	}
	x.byPattern[s.pattern], x.list = append(x.byPattern[s.pattern], s), append(x.list, s)
	if !s.pattern.Prefix {
		return
	}
	length := len(s.pattern.Key)
	x.prefixes[length]++
	if i, found := slices.BinarySearch(x.lengths, length); !found {
		x.lengths = slices.Insert(x.lengths, i, length)
	}
}

func (x *watchIndex) remove(s *subscription) {
	x.byPattern[s.pattern], x.list = without(x.byPattern[s.pattern], s), without(x.list, s)
	if len(x.byPattern[s.pattern]) == 0 {
		delete(x.byPattern, s.pattern)
	}
	if !s.pattern.Prefix {
		return
	}
	length := len(s.pattern.Key)
	x.prefixes[length]--
	if x.prefixes[length] == 0 {
		x.lengths = slices.DeleteFunc(x.lengths, func(n int) bool { return n == length })
	}
}

func (x *watchIndex) all() []*subscription { return slices.Clone(x.list) }

func (x *watchIndex) matching(key string) iter.Seq[*subscription] {
	return func(yield func(*subscription) bool) {
		p := wire.Pattern{Key: key}
		for i := 0; ; i++ {
			for _, s := range x.byPattern[p] {
				if !yield(s) {
					return
				}
			}
			if i == len(x.lengths) || x.lengths[i] > len(key) {
				return
			}
			p = wire.Pattern{Key: key[:x.lengths[i]], Prefix: true}
		}
	}
}
