package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/kringle/kringle/kv"
)

// An event must come out of a stream the same in both forms, and any bytes must end one.
func FuzzStream(f *testing.F) {
	f.Add("key", []byte("text"))
	f.Add("\xff", []byte("\x00\x00\x00\x00\x02\xff\n"))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		for r := bufio.NewReader(bytes.NewReader(value)); ReadItem(r, new(Change)) == nil; {
		}
		want := kv.Event{Kind: kv.Written, Key: key, Version: 7, Size: int64(len(value)), Value: append([]byte(nil), value...), Token: "w1"}
		var stream bytes.Buffer
		_ = json.NewEncoder(&stream).Encode(ChangeOf(want))
		stream.WriteString("  ")
		_, _ = WritePacked(&stream, ChangeOf(want))
		_, _ = WritePacked(&stream, ChangeOf(want))
		stream.Truncate(stream.Len() - 1)
		r := bufio.NewReader(&stream)
		for range 2 {
			var got Change
			if err := ReadItem(r, &got); err != nil || !reflect.DeepEqual(got.Event(), want) {
				t.Fatalf("%+v came back as %+v: %v", want, got.Event(), err)
			}
		}
		if err := ReadItem(r, new(Change)); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("a cut item: %v", err)
		}
	})
}
