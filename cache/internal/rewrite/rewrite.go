// Package rewrite changes the links in a document as it streams by, and leaves
// every other byte as it is.
package rewrite

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/net/html"
)

const (
	bufferSize = 32 << 10
	// maxToken bounds one tag or run of text.
	maxToken = 16 << 20
)

// JSON copies a document, and passes each string value of the field through
// change. It works on the pieces between quotes, in bounded memory.
func JSON(w io.Writer, document io.Reader, field string, change func(string) string) error {
	in, out := bufio.NewReaderSize(document, bufferSize), bufio.NewWriterSize(w, bufferSize)
	const anywhere, afterName, atValue = 0, 1, 2
	name := field + `"`
	for at := anywhere; ; {
		piece, err := in.ReadSlice('"')
		switch {
		case at == atValue:
			piece, at = changeString(piece, change), anywhere
		case at == afterName && string(bytes.Trim(piece, " \t\r\n\"")) == ":":
			at = atValue
		case string(piece) == name:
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
	}
}

// changeString takes and returns a JSON string without its first quote.
func changeString(piece []byte, change func(string) string) []byte {
	var text string
	if json.Unmarshal(append([]byte{'"'}, piece...), &text) != nil {
		return piece
	}
	changed := change(text)
	if changed == text {
		return piece
	}
	quoted, _ := json.Marshal(changed) // a string always encodes
	return quoted[1:]
}

// HTML copies a page, and passes the href of each <a> through change, and that of
// a <base> through rebase.
func HTML(w io.Writer, page io.Reader, change, rebase func(string) string) error {
	tokens, out := html.NewTokenizer(page), bufio.NewWriterSize(w, bufferSize)
	tokens.SetMaxBuf(maxToken)
	var raw []byte
	for {
		kind := tokens.Next()
		raw = append(raw[:0], tokens.Raw()...) // reading the token changes its bytes
		if kind == html.StartTagToken || kind == html.SelfClosingTagToken {
			switch tag := tokens.Token(); tag.Data {
			case "a":
				raw = changeTag(tag, raw, change)
			case "base":
				raw = changeTag(tag, raw, rebase)
			}
		}
		if _, err := out.Write(raw); err != nil {
			return err
		}
		if kind == html.ErrorToken && errors.Is(tokens.Err(), io.EOF) {
			return out.Flush()
		}
		if kind == html.ErrorToken {
			return tokens.Err()
		}
	}
}

func changeTag(tag html.Token, raw []byte, change func(string) string) []byte {
	for i, attribute := range tag.Attr {
		if attribute.Key != "href" {
			continue
		}
		tag.Attr[i].Val = change(attribute.Val)
		if tag.Attr[i].Val != attribute.Val {
			return []byte(tag.String())
		}
	}
	return raw
}
