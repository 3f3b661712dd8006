package feed

import (
	"iter"

	"github.com/kringle/kringle/pubsub"
)

// Resume joins subscriptions into one, with a gap between each and the next. When
// one fails, retry waits and returns nil to have it made again, or else the error
// to end with. established tells it whether any has got as far as Subscribed.
func Resume(subscribe iter.Seq2[pubsub.Event, error], retry func(err error, established bool) error) iter.Seq2[pubsub.Event, error] {
	return func(yield func(pubsub.Event, error) bool) {
		// The next subscription may be at a peer that is behind, and repeat messages.
		var seen Seen
		var failure error
		for established := false; failure == nil; failure = retry(failure, established) {
			for e, err := range subscribe {
				if err != nil {
					failure = err
					break
				}
				if e.Kind == pubsub.Subscribed && established {
					e.Kind = pubsub.Gap
				}
				established = true
				if e.Kind == pubsub.Message && !seen.Add(e.ID) {
					continue
				}
				if !yield(e, nil) {
					return
				}
			}
		}
		yield(pubsub.Event{}, failure)
	}
}
