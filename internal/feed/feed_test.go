package feed

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/pubsub"
)

func message(number, size int) pubsub.Event {
	return pubsub.Event{Kind: pubsub.Message, ID: pubsub.ID{Source: 1, Number: uint64(number)}, Data: make([]byte, size)}
}

func word(e pubsub.Event) string {
	if e.Kind == pubsub.Message {
		return fmt.Sprint(e.ID.Number)
	}
	return string(e.Kind)
}

func drain(m *Mailbox) string {
	var words []string
	for e, ok := m.pop(); ok; e, ok = m.pop() {
		words = append(words, word(e))
	}
	return strings.Join(words, " ")
}

func TestSlowReaderGetsOneGapAndStarvesNobody(t *testing.T) {
	const room = 3*(1000+eventBytes) + 1
	shared := semaphore.NewWeighted(room)
	slow, quick := NewMailbox(shared), NewMailbox(shared)
	for i := 1; i <= 100; i++ {
		slow.Put(message(i, 1000))
		quick.Put(message(i, 1000))
		if got := drain(quick); got != fmt.Sprint(i) {
			t.Fatalf("the quick reader got %q for message %d", got, i)
		}
	}
	if got := drain(slow); got != "1 2 3 4 gap" {
		t.Errorf("the slow reader got %q", got)
	}
	slow.Put(message(101, 1000))
	slow.Put(message(102, 1000))
	slow.Close()
	if !shared.TryAcquire(room) {
		t.Error("room was not given back")
	}
}

func TestOneMailboxIsBounded(t *testing.T) {
	m := NewMailbox(semaphore.NewWeighted(1 << 40))
	for i := 1; i <= 20; i++ {
		m.Put(message(i, pubsub.MaxMessage))
	}
	if got := drain(m); !strings.HasSuffix(got, " 16 gap") {
		t.Errorf("got %q", got)
	}
}

func TestResumeTellsOfTheGapAndRepeatsNothing(t *testing.T) {
	runs := [][]int{{1, 2, 3}, {2, 3, 4}}
	subscribe := func(yield func(pubsub.Event, error) bool) {
		yield(pubsub.Event{Kind: pubsub.Subscribed}, nil)
		for _, number := range runs[0] {
			yield(message(number, 0), nil)
		}
		runs = runs[1:]
		yield(pubsub.Event{}, io.EOF)
	}
	retry := func(err error, _ bool) error {
		if len(runs) > 0 {
			return nil
		}
		return err
	}
	var words []string
	var last error
	for e, err := range Resume(subscribe, retry) {
		words, last = append(words, word(e)), err
	}
	if got := strings.Join(words, " "); got != "subscribed 1 2 3 gap 4 " || !errors.Is(last, io.EOF) {
		t.Errorf("got %q, %v", got, last)
	}
}
