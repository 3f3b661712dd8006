package rpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
)

// Whatever is read as a transaction must mean the same in a frame.
func FuzzReadTxn(f *testing.F) {
	f.Add([]byte(`{"if": [{"key": "a", "version": "7"}, {"key_base64": "/w==", "value": ""}, {"key": "c", "absent": true}],
		"then": [{"op": "get", "key": "a"}, {"op": "put", "key": "c", "value_base64": "/w==", "ttl": "1h", "lease": "l"}, {"op": "remove", "key": "b"}]}`))
	f.Add([]byte("\ufeff{\"then\": [{\"op\": \"put\", \"key\": \"k\", \"value\": \"\", \"keep_ttl\": true}]}\r\n"))
	f.Add([]byte(`{"then": [{"op": "put", "key": "\ud83d\ude00\\", "value": "\"\udcff"}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		txn, err := ReadTxn(bytes.NewReader(text))
		if err != nil {
			return
		}
		var framed FramedTxn
		err = codec.Decode(codec.Append(nil, (*FramedTxn)(&txn)), &framed)
		if err != nil || fmt.Sprint(framed) != fmt.Sprint(txn) {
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

func TestTxnIsReadAsWrittenOrRefused(t *testing.T) {
	txn, err := ReadTxn(strings.NewReader(`{"if": null, "then": [{"op": "touch", "key": "key", "ttl": "none"},
		{"op": "put", "key": "\ud83d\ude00\ufffd", "value": "\\udcff \"key\": \\"}]}`))
	if err != nil || txn.Then[0].TTL != 0 || txn.Then[1].Key != "\U0001f600\ufffd" || string(txn.Then[1].Value) != `\udcff "key": \` {
		t.Fatalf("%+v: %v", txn, err)
	}
	for text, cause := range map[string]string{
		`{"then": [{"op": "put", "key": "k", "value": "caf` + "\xe9" + `"}]}`: "value_base64",
		`{"then": [{"op": "remove", "key": "caf\udce9"}]}`:                    "key_base64",
		`{"then": [{"op": "remove", "key": "\ud83d\u0041"}]}`:                 "key_base64",
		`{"then": [{"op": "remove", "key": "a", "key_base64": "Yg=="}]}`:      "not both",
		`{"if": [{"key": "a", "absent": true}], "If": []}`:                    `"if" is given twice`,
		`{"if": [{"key": "a", "version": "1", "key" : "b", "version": "2"}]}`: `"key" is given twice`,
		`{"if": [{"key": "a", "version": 7}]}`:                                `compare 1: "version" takes a string`,
		`{"if": [{"key": "a", "version": "0"}]}`:                              `"absent": true`,
		`{"if": [{"key": "a", "absent": "yes"}]}`:                             "true or false",
		`{"if": [{"key": "a", "absent": true, "ttl": "1s"}]}`:                 "unknown field",
		`{"then": [{"op": "put", "key": "a", "value": "", "ttl": "0s"}]}`:     "operation 1",
		`{"if": [7]}`:                            "no object",
		`{"if": {}}`:                             "no list",
		`{"else": []}`:                           "unknown field",
		`{"then": [{"op": "remove", "key": "a"}`: "no transaction",
		`{"then": []`:                            "no transaction",
		`{} {}`:                                  "more follows",
		`null`:                                   "no object",
	} {
		if _, err := ReadTxn(strings.NewReader(text)); !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %s", text, err, cause)
		}
	}
}

// endless repeats a text, and counts what is read.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestTxnOverItsLimitsIsNotReadToItsEnd(t *testing.T) {
	value := strings.Repeat("x", 64<<10)
	for start, rest := range map[string]*endless{
		`{"if": [`:              {text: `{"key": "a", "absent": true},`},
		`{"then": [`:            {text: `{"op": "put", "key": "a", "value": "` + value + `"},`},
		`{"then": [{"value": "`: {text: value},
	} {
		_, err := ReadTxn(io.MultiReader(strings.NewReader(start), rest))
		if !errors.Is(err, kv.ErrTooLarge) || rest.read > maxPacked+kv.MaxInline {
			t.Errorf("%s: %v, after %d bytes", start, err, rest.read)
		}
	}
}
