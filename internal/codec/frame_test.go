package codec

import (
	"bytes"
	"testing"
)

func FuzzReadFrame(f *testing.F) {
	const limit = 4
	for _, seed := range []string{"", "\x00\x00\x00\x00", "\x00\x00\x00\x04abcde", "\x00\x00\x00\x05abcde", "\x00\x00\x00\x02a", "\xff\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		body, err := ReadFrame(bytes.NewReader(input), limit)
		if err != nil {
			return
		}
		var again bytes.Buffer
		if err := WriteFrame(&again, body); err != nil || len(body) > limit || !bytes.HasPrefix(input, again.Bytes()) {
			t.Fatalf("%q was read as %q: %v", input, body, err)
		}
	})
}
