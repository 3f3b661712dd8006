package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
)

var errChanged = errors.New("the object changed at the origin while it was being read")

// resumer returns a way to get the rest of head's body from the origin. It asks
// for a range if there is a strong ETag. Otherwise it fetches all, and compares
// the start with what was read already.
func (c *Cache) resumer(req *request, head *objects.Head) objects.Resume {
	return func(offset int64, sum uint32) (io.ReadCloser, error) {
		header, tag := maps.Clone(req.header), head.Header.Get("Etag")
		ranged := strings.HasPrefix(tag, `"`) && offset < head.Length
		if ranged {
			header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
			header.Set("If-Range", tag)
		}
		resp, body, err := c.open(req, origin.Request{Header: header}, stallTimeout)
		if err != nil {
			return nil, err
		}
		body.watched = true
		same := resp.Scope <= head.Scope && resp.Source == head.Source &&
			resp.Header.Get("Last-Modified") == head.Header.Get("Last-Modified") &&
			(resp.Header.Get("Etag") == tag || req.image.Kind != "")
		if ranged && resp.Status == http.StatusPartialContent {
			same = same && resp.Header.Get("Content-Range") == fmt.Sprintf("bytes %d-%d/%d", offset, head.Length-1, head.Length)
		} else {
			same = same && resp.Status == head.Status && (resp.Length == head.Length || resp.Length < 0 || head.Length < 0) &&
				startsWith(body, offset, sum)
		}
		if !same {
			body.Close()
			return nil, errChanged
		}
		return body, nil
	}
}

// startsWith reads n bytes, and reports whether they have the checksum.
func startsWith(body io.Reader, n int64, sum uint32) bool {
	var t tally
	_, err := io.CopyN(&t, body, n)
	return err == nil && t.sum == sum
}

// tally sums up the bytes that are written to it.
type tally struct {
	size int64
	sum  uint32
}

func (t *tally) Write(p []byte) (int, error) {
	t.size, t.sum = t.size+int64(len(p)), objects.Checksum(t.sum, p)
	return len(p), nil
}

// resumeIfLost makes a peer's body the answer's, as a resumable.
func (c *Cache) resumeIfLost(a *answer, body *replyBody, req *request) {
	var aborted atomic.Bool
	peer, resume := body.peer, c.resumer(req, a.head)
	a.abort = func() {
		aborted.Store(true)
		body.abort()
	}
	a.stream = &resumable{ReadCloser: body, resume: func(offset int64, sum uint32) (io.ReadCloser, error) {
		if aborted.Load() {
			return nil, context.Canceled
		}
		c.markSilent(peer)
		return resume(offset, sum)
	}}
}

// resumable is a body from another peer that goes on from the origin if that
// peer is lost, so that the client notices only a pause.
type resumable struct {
	io.ReadCloser
	read   tally
	resume objects.Resume
}

func (r *resumable) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	_, _ = r.read.Write(p[:n])
	if !errors.Is(err, errPeerLost) {
		return n, err
	}
	rest, err := r.resume(r.read.size, r.read.sum)
	if err != nil {
		return n, err
	}
	r.Close()
	r.ReadCloser = rest
	return n, nil
}
