package api

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// pause is how often a silent stream shows that it is alive.
const pause = 5 * time.Second

// The forms of a stream, beside rpc.PackedType.
const (
	jsonLines   = "application/x-ndjson"
	eventStream = "text/event-stream"
)

// Stream answers with a line of JSON for each item, as it comes. An error after
// the first item is the last line, and cuts the response off, so that no HTTP
// client takes it for complete.
func Stream[T any](w http.ResponseWriter, items iter.Seq2[T, error]) {
	stream(newLines(w), items, true)
}

// stream without eager lets lines gather in the connection's buffer.
func stream[T any](l *lines, items iter.Seq2[T, error], eager bool) {
	defer l.close()
	for item, err := range items {
		if err != nil {
			l.fail(err)
			return
		}
		// The keys with which a watch starts come in one burst, and another event ends it.
		change, _ := any(item).(rpc.Change)
		if !l.write(item, eager && change.Kind != kv.Present) {
			return
		}
	}
}

// lines is a streamed answer. While it has nothing to say it sends spaces, by
// which a client tells a quiet peer from a frozen one.
type lines struct {
	mu              sync.Mutex
	w               http.ResponseWriter
	beat            *time.Timer
	started, closed bool
	// form is the answer's content type.
	form string
}

func newLines(w http.ResponseWriter) *lines {
	w.Header().Set("Content-Type", jsonLines)
	l := &lines{w: w, form: jsonLines}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.beat = time.AfterFunc(pause, l.alive)
	return l
}

func (l *lines) alive() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.started = true
		sign := " "
		if l.form == eventStream {
			sign = ":\n"
		}
		_, _ = io.WriteString(l.w, sign)
		l.flush()
		l.beat.Reset(pause)
	}
}

func (l *lines) flush() { _ = http.NewResponseController(l.w).Flush() }

func (l *lines) write(v any, flush bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started = true
	err := l.encode(v)
	if flush {
		l.flush()
	}
	return err == nil
}

// accepted changes to the form of a browser's EventSource or of the Go client, if that is who asks.
func (l *lines) accepted(r *http.Request) *lines {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, form := range []string{eventStream, rpc.PackedType} {
		if strings.Contains(r.Header.Get("Accept"), form) {
			l.form = form
			l.w.Header().Set("Content-Type", form)
		}
	}
	return l
}

func (l *lines) encode(v any) error {
	if l.form == rpc.PackedType {
		if packed, err := rpc.WritePacked(l.w, v); packed {
			return err
		}
	}
	if l.form != eventStream {
		return json.NewEncoder(l.w).Encode(v)
	}
	if change, ok := v.(rpc.Change); ok {
		_, _ = io.WriteString(l.w, "id: "+change.Token+"\n")
	}
	data, err := json.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintf(l.w, "data: %s\n\n", data)
	}
	return err
}

func (l *lines) fail(err error) {
	if l.close(); !l.started {
		fail(l.w, err)
		return
	}
	l.write(rpc.ErrorOf(err), true)
	panic(http.ErrAbortHandler)
}

func (l *lines) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.beat.Stop()
}
