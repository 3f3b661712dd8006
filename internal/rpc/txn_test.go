package rpc

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
)

// Whatever is read as a transaction must mean the same in a frame.
func FuzzReadTxn(f *testing.F) {
	f.Add([]byte(`{"if": [{"key": "a", "version": "7"}, {"key_base64": "/w==", "value": ""}, {"key": "c", "absent": true}],
		"then": [{"op": "get", "key": "a"}, {"op": "put", "key": "c", "value_base64": "/w==", "ttl": "1h", "lease": "l"}, {"op": "remove", "key": "b"}]}`))
	f.Add([]byte("\ufeff{\"then\": [{\"op\": \"put\", \"key\": \"k\", \"value\": \"\", \"keep_ttl\": true}]}\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		txn, err := ReadTxn(bytes.NewReader(text))
		if err != nil {
			return
		}
		var framed FramedTxn
		err = codec.Decode(codec.Append(nil, (*FramedTxn)(&txn)), &framed)
		if fits := max(len(txn.If), len(txn.Then)) <= kv.MaxTxnItems; fits && (err != nil || fmt.Sprint(framed) != fmt.Sprint(txn)) {
			t.Fatalf("%+v came out of a frame as %+v: %v", txn, framed, err)
		}
	})
}

func TestTxnAsAWindowsEditorSavesIt(t *testing.T) {
	txn, err := ReadTxn(bytes.NewBufferString("\ufeff{\"then\":\r\n [{\"op\": \" Remove\", \"key\": \"k\"}]}\r\n"))
	if err != nil || len(txn.Then) != 1 || txn.Then[0].Kind != kv.Remove {
		t.Fatalf("%+v: %v", txn, err)
	}
}
