package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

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
	var header []string
	switch {
	case method == "":
		return errors.ErrUnsupported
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

func (h httpDoor) list(ctx context.Context, prefix string) (n int, err error) {
	_, err = h.call(ctx, lineCounter(func() { n++ }), http.MethodGet, "keys?prefix="+prefix, nil)
	return n, err
}

func (h httpDoor) lock(ctx context.Context, name string) error {
	_, took := h.call(ctx, io.Discard, http.MethodPost, "locks/"+name, []byte(`{"step":"take","holder":"bench","ttl":"1m"}`))
	_, released := h.call(ctx, io.Discard, http.MethodPost, "locks/"+name, []byte(`{"step":"release","holder":"bench"}`))
	return errors.Join(took, released)
}

func (h httpDoor) watch(ctx context.Context, key string, changed func()) error {
	established := false // The first line says only that.
	_, err := h.call(ctx, lineCounter(func() {
		if established {
			changed()
		}
		established = true
	}), http.MethodGet, "watch/"+key, nil)
	return err
}

// lineCounter is called at the end of each line that is written to it.
type lineCounter func()

func (each lineCounter) Write(p []byte) (int, error) {
	for range bytes.Count(p, []byte("\n")) {
		each()
	}
	return len(p), nil
}
