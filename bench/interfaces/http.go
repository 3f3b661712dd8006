package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// httpDoor is the HTTP API through net/http alone.
type httpDoor struct {
	client     *http.Client
	url, token string
}

// call copies the answer to out. header holds names and values in turn.
func (h httpDoor) call(ctx context.Context, out io.Writer, method, path string, body []byte, header ...string) (int64, error) {
	request, err := http.NewRequestWithContext(ctx, method, h.url+"/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+h.token)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := h.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(response.Body)
		return 0, fmt.Errorf("%s: %s", response.Status, text)
	}
	return io.Copy(out, response.Body)
}

func (h httpDoor) Put(ctx context.Context, _ int, key string, value []byte) error {
	return h.do(ctx, kv.Op{Kind: kv.Put, Key: key, Value: value})
}

func (h httpDoor) Get(ctx context.Context, _ int, key string) (int64, error) {
	return h.call(ctx, io.Discard, http.MethodGet, "keys/"+key, nil)
}

func (h httpDoor) do(ctx context.Context, op kv.Op) error {
	method := map[kv.Kind]string{kv.Get: http.MethodGet, kv.Stat: http.MethodHead, kv.Put: http.MethodPut, kv.Remove: http.MethodDelete}[op.Kind]
	path := "keys/" + op.Key
	if method == "" {
		method, path = http.MethodPost, words[op.Kind]+"/"+op.Key
	}
	var header []string
	switch {
	case op.Stale:
		path += "?stale=true"
	case op.TTL > 0:
		path += "?ttl=" + op.TTL.String()
	case op.If == kv.IfVersion:
		header = []string{"If-Match", fmt.Sprintf(`"%d"`, op.Version)}
	}
	_, err := h.call(ctx, io.Discard, method, path, op.Value, header...)
	return err
}

func (h httpDoor) send(ctx context.Context, out io.Writer, method, path string, body []byte) error {
	_, err := h.call(ctx, out, method, path, body)
	return err
}

func (h httpDoor) transact(ctx context.Context, ops []kv.Op) error {
	return h.send(ctx, io.Discard, http.MethodPost, "txn", txnJSON(ops))
}

func (h httpDoor) list(ctx context.Context, r kv.Range) (n int, err error) {
	path := fmt.Sprintf("keys?prefix=%s&limit=%d&values=%t", r.Prefix, r.Limit, r.Values)
	err = h.send(ctx, lineCounter(func() { n++ }), http.MethodGet, path, nil)
	return n, err
}

func (h httpDoor) removePrefix(ctx context.Context, prefix string) (int, error) {
	removal, err := decoded[kv.Removal](func(out io.Writer) error { return h.send(ctx, out, http.MethodDelete, "keys?prefix="+prefix, nil) })
	return int(removal.Keys), err
}

func (h httpDoor) lock(ctx context.Context, name string) error {
	_, took := h.call(ctx, io.Discard, http.MethodPost, "locks/"+name, []byte(`{"step":"take","holder":"bench","ttl":"1m"}`))
	_, released := h.call(ctx, io.Discard, http.MethodPost, "locks/"+name, []byte(`{"step":"release","holder":"bench"}`))
	return errors.Join(took, released)
}

func (h httpDoor) waiters(ctx context.Context, lock string) (int, error) {
	state, err := decoded[rpc.LockState](func(out io.Writer) error { return h.send(ctx, out, http.MethodGet, "locks/"+lock, nil) })
	return len(state.Waiters), err
}

func (h httpDoor) renew(ctx context.Context, lease string) error {
	return h.send(ctx, io.Discard, http.MethodPost, "leases/"+lease, nil)
}

func (h httpDoor) revoke(ctx context.Context, lease string) error {
	return h.send(ctx, io.Discard, http.MethodDelete, "leases/"+lease, nil)
}

func (h httpDoor) watch(ctx context.Context, key string, initial bool, heard func()) error {
	if initial {
		return h.send(ctx, lineCounter(heard), http.MethodGet, "watch/"+key+"?prefix&initial", nil)
	}
	return h.send(ctx, afterFirstLine(heard), http.MethodGet, "watch/"+key, nil)
}

func (h httpDoor) publish(ctx context.Context, channel string, data []byte) error {
	return h.send(ctx, io.Discard, http.MethodPost, "channels/"+channel, data)
}

func (h httpDoor) subscribe(ctx context.Context, channel string, heard func()) error {
	return h.send(ctx, afterFirstLine(heard), http.MethodGet, "channels/"+channel, nil)
}

var words = map[kv.Kind]string{kv.Get: "get", kv.Stat: "stat", kv.Put: "put", kv.Remove: "remove", kv.Add: "add", kv.Touch: "touch"}

// txnJSON takes keys and values that need no escapes.
func txnJSON(ops []kv.Op) []byte {
	items := make([][]byte, len(ops))
	for i, op := range ops {
		items[i] = fmt.Appendf(nil, `{"op":"%s","key":"%s"`, words[op.Kind], op.Key)
		if op.Kind == kv.Put {
			items[i] = fmt.Appendf(items[i], `,"value":"%s"`, op.Value)
		}
	}
	return fmt.Appendf(nil, `{"then":[%s}]}`, bytes.Join(items, []byte("},")))
}

// decoded reads the JSON that call writes.
func decoded[T any](call func(io.Writer) error) (v T, err error) {
	var out bytes.Buffer
	if err := call(&out); err != nil {
		return v, err
	}
	err = json.Unmarshal(out.Bytes(), &v)
	return v, err
}

// afterFirstLine passes over the line that says only that a stream is established.
func afterFirstLine(each func()) lineCounter {
	established := false
	return func() {
		if established {
			each()
		}
		established = true
	}
}

// lineCounter is called at the end of each line that is written to it.
type lineCounter func()

func (each lineCounter) Write(p []byte) (int, error) {
	for range bytes.Count(p, []byte("\n")) {
		each()
	}
	return len(p), nil
}
