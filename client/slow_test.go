package client_test

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/kringle/kringle/kv"
)

func TestSlowTransfersLeaveRoomForOthers(t *testing.T) {
	c, prefix := open(t)
	value := make([]byte, 12<<20)
	must(c.Put(t.Context(), prefix, value))
	var uploads sync.WaitGroup
	defer uploads.Wait()
	for i := range 40 {
		// A download that nobody reads, and an upload that has stopped.
		defer must(c.Open(t.Context(), kv.Op{Key: prefix})).Close()
		in, out := io.Pipe()
		defer out.CloseWithError(io.ErrUnexpectedEOF)
		uploads.Go(func() { _, _ = c.Write(t.Context(), kv.Op{Key: fmt.Sprint(prefix, i)}, in, 1<<30) })
		must(out.Write(value[:100_000]))
	}
	for _, size := range []int{kv.MaxInline, 3 << 20} {
		must(c.Put(t.Context(), prefix+"quick", value[:size]))
		if got := must(c.Get(t.Context(), prefix+"quick")); !bytes.Equal(got, value[:size]) {
			t.Errorf("put %d bytes, and got %d", size, len(got))
		}
	}
}
