package client

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// Export writes all keys to w as an export file.
func (c *Client) Export(ctx context.Context, w io.Writer) (kv.Totals, error) {
	return c.export(ctx, w, "/v1/export")
}

func (c *Client) export(ctx context.Context, w io.Writer, path string) (kv.Totals, error) {
	r := request{method: http.MethodGet, path: path, header: http.Header{"Te": {"trailers"}}, patience: 8 * c.patience}
	response, err := c.do(ctx, r)
	if err != nil {
		return kv.Totals{}, err
	}
	defer response.Body.Close()
	if _, err := io.Copy(w, response.Body); err != nil {
		return kv.Totals{}, err
	}
	return rpc.ParseOutcome(response.Trailer.Get(rpc.OutcomeTrailer))
}

// Import stores the keys of an export file. The peer reads all of r first, and
// refuses a cut or damaged file with kv.ErrInvalid before it writes anything.
func (c *Client) Import(ctx context.Context, r io.Reader, o kv.ImportOptions) (totals kv.Totals, err error) {
	path := fmt.Sprintf("/v1/import?overwrite=%t", o.Overwrite)
	upload := request{method: http.MethodPost, path: path, body: r, size: kv.UnknownSize, patience: forever}
	err = lines(ctx, c, upload, func(t kv.Totals) bool {
		if totals = t; o.Progress != nil {
			o.Progress(t)
		}
		return true
	})
	return totals, err
}
