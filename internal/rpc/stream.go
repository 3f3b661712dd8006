package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/kringle/kringle/internal/codec"
)

// A stream is lines of JSON, with spaces between them as signs of life. If its request accepts
// PackedType, an item may instead be packedItem and a frame, which spares both ends the JSON.
const packedItem = 0

// WritePacked writes one item of a stream as a frame, if its type has that form.
func WritePacked(w io.Writer, item any) (ok bool, err error) {
	var coder codec.Coder
	switch item := item.(type) {
	case Record:
		coder = &item
	case Change:
		coder = &item
	case Delivery:
		coder = &item
	default:
		return false, nil
	}
	const start = 1 + codec.HeaderSize
	frame := codec.Append(make([]byte, start, 256), coder)
	codec.AppendHeader(append(frame[:0], packedItem), len(frame)-start)
	_, err = w.Write(frame)
	return true, err
}

// ReadItem fills item from a stream. It returns io.EOF at the stream's end, and an *Error if
// that is what comes next.
func ReadItem(r *bufio.Reader, item any) error {
	first, err := r.ReadByte()
	for err == nil && (first == ' ' || first == '\n') {
		first, err = r.ReadByte()
	}
	if err != nil {
		return err
	}
	if coder, ok := item.(codec.Coder); ok && first == packedItem {
		return cutShort(ReadFrame(r, coder))
	}
	_ = r.UnreadByte()
	line, err := r.ReadBytes('\n')
	if err != nil {
		return cutShort(err)
	}
	if e := new(Error); bytes.HasPrefix(line, []byte(`{"error":`)) && json.Unmarshal(line, e) == nil {
		return e
	}
	return json.Unmarshal(line, item)
}

func cutShort(err error) error {
	if err == io.EOF { //nolint:errorlint // A wrapped one is a failure already.
		return io.ErrUnexpectedEOF
	}
	return err
}

// Code lists the fields.
func (r *Record) Code(c *codec.Codec) {
	c.String(&r.Key)
	c.Bytes(&r.KeyBase64)
	codec.Uint(c, &r.Version)
	codeOptional(c, &r.Size, codec.Int[int64])
	codec.Int(c, &r.TTL)
	codeOptional(c, &r.Value, (*codec.Codec).String)
	c.Bytes(&r.ValueBase64)
}

// Code lists the fields.
func (e *Change) Code(c *codec.Codec) {
	codec.Uint(c, &e.Kind)
	e.Record.Code(c)
	c.String(&e.Token)
}

// Code lists the fields.
func (d *Delivery) Code(c *codec.Codec) {
	c.String((*string)(&d.Kind))
	c.ID(&d.Publisher)
	c.Fixed(&d.Source)
	codec.Uint(c, &d.Number)
	codeOptional(c, &d.Data, (*codec.Codec).String)
	c.Bytes(&d.DataBase64)
}

func codeOptional[T any](c *codec.Codec, v **T, code func(*codec.Codec, *T)) {
	present := *v != nil
	c.Flags(&present)
	if !present {
		return
	}
	if c.Reading() {
		*v = new(T)
	}
	code(c, *v)
}
