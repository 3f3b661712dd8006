package cache

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/kringle/kringle/cache/internal/objects"
)

// An npm registry names each package's file by an absolute URL, which would
// lead clients past the mirror. The stored copy stays as it came, and is
// rewritten for each client, because each may know the mirror by another name.

var packageName = regexp.MustCompile(`^/(@[^/]+/)?[^/]+$`)

func isNpm(h http.Header) bool {
	agent, _, _ := strings.Cut(h.Get("User-Agent"), "/")
	return agent == "npm" || agent == "pnpm" || agent == "yarn" || agent == "Bun"
}

// rewrites reports whether the response may be a package's metadata. Other JSON
// is left alone, as it may have a checksum.
func (d *door) rewrites(r *http.Request, req *request, head *objects.Head) bool {
	if d.upstream == "" || head.Status != http.StatusOK || head.Policy.NoChange {
		return false
	}
	kind, _, _ := strings.Cut(head.Header.Get("Content-Type"), ";")
	switch coding := head.Header.Get("Content-Encoding"); {
	case coding != "" && coding != "gzip":
		return false
	case kind == "application/vnd.npm.install-v1+json":
		return true
	case isNpm(req.header):
		return kind == "application/json"
	}
	return kind == "application/json" && r.Header["Range"] == nil &&
		packageName.MatchString(r.URL.Path) && !strings.HasSuffix(r.URL.Path, ".json")
}

func (d *door) sendRewritten(w http.ResponseWriter, r *http.Request, a *answer) (sent int64, err error) {
	h := w.Header()
	zipped := h["Content-Encoding"] != nil
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Md5", "Content-Digest", "Repr-Digest", "Accept-Ranges"} {
		delete(h, name)
	}
	if tag := h.Get("Etag"); strings.HasPrefix(tag, `"`) {
		h.Set("Etag", "W/"+tag)
	}
	if r.Method == http.MethodHead {
		return 0, nil
	}
	var read tally
	body := io.TeeReader(a.body(r.Context()), &read)
	if zipped {
		if body, err = gzip.NewReader(body); err != nil {
			return 0, err
		}
	}
	out := &flusher{ResponseWriter: w}
	out.flush()
	err = rewriteTarballs(out, body, d.upstream+"/", ownURL(r)+"/")
	return read.size, err
}

// rewriteTarballs copies JSON, and replaces from by to at the start of each
// "tarball" value. It works on the pieces between quotes, in bounded memory.
func rewriteTarballs(w io.Writer, json io.Reader, from, to string) error {
	in, out := bufio.NewReaderSize(json, 32<<10), bufio.NewWriterSize(w, 32<<10)
	const anywhere, afterName, atValue = 0, 1, 2
	for at := anywhere; ; {
		piece, err := in.ReadSlice('"')
		switch {
		case at == atValue:
			if rest, ok := bytes.CutPrefix(bytes.ReplaceAll(piece, []byte(`\/`), []byte("/")), []byte(from)); ok {
				piece = append([]byte(to), rest...)
			}
			at = anywhere
		case at == afterName && string(bytes.Trim(piece, " \t\r\n\"")) == ":":
			at = atValue
		case string(piece) == `tarball"`:
			at = afterName
		default:
			at = anywhere
		}
		if _, failure := out.Write(piece); failure != nil {
			return failure
		}
		if errors.Is(err, io.EOF) {
			return out.Flush()
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if in.Buffered() == 0 {
			_ = out.Flush() // the next write repeats an error
		}
	}
}
