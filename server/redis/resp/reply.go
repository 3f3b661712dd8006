// Package resp holds the replies of the Redis protocol, and writes them in RESP2 or RESP3.
package resp

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Kind is the byte with which RESP3 starts a reply.
type Kind byte

// The kinds of Reply.
const (
	KindStatus    Kind = '+'
	KindError     Kind = '-'
	KindInteger   Kind = ':'
	KindBulk      Kind = '$'
	KindNull      Kind = '_'
	KindArray     Kind = '*'
	KindMap       Kind = '%'
	KindSet       Kind = '~'
	KindPush      Kind = '>'
	KindBoolean   Kind = '#'
	KindDouble    Kind = ','
	KindBigNumber Kind = '('
	KindVerbatim  Kind = '='
)

// Reply is an answer that is not yet encoded, so that making one copies no value.
type Reply struct {
	Kind   Kind
	Number int64
	Data   []byte
	Items  []Reply
}

// Overhead is the memory that a reply costs beside its bytes.
const Overhead = 64

// Replies that never differ.
var (
	OK   = Status("OK")
	Null = Reply{Kind: KindNull}
	// NullArray differs from Null only in RESP2.
	NullArray = Reply{Kind: KindNull, Number: int64(KindArray)}
)

// Status is a line of text.
func Status(text string) Reply { return Reply{Kind: KindStatus, Data: oneLine(text)} }

// Integer is a number.
func Integer(n int64) Reply { return Reply{Kind: KindInteger, Number: n} }

// Bulk is any bytes.
func Bulk(data []byte) Reply { return Reply{Kind: KindBulk, Data: data} }

// Text is Bulk for a string.
func Text(s string) Reply { return Bulk([]byte(s)) }

// Array is a list of replies.
func Array(items ...Reply) Reply { return Reply{Kind: KindArray, Items: items} }

// Map takes keys and values by turns.
func Map(pairs ...Reply) Reply { return Reply{Kind: KindMap, Items: pairs} }

// Push is an array that answers no command.
func Push(items ...Reply) Reply { return Reply{Kind: KindPush, Items: items} }

// Flag is the integer 1 or 0.
func Flag(b bool) Reply {
	if b {
		return Integer(1)
	}
	return Integer(0)
}

// Errorf is an error, whose first word is its code.
func Errorf(format string, args ...any) Reply {
	return Reply{Kind: KindError, Data: oneLine(fmt.Sprintf(format, args...))}
}

// oneLine is for text that may quote the client, whose line ends must not start a
// reply of their own, nor its escape codes reach a terminal.
func oneLine(text string) []byte {
	return []byte(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}

// Size returns the memory that the reply holds.
func (r *Reply) Size() int {
	n := Overhead + len(r.Data)
	for i := range r.Items {
		n += r.Items[i].Size()
	}
	return n
}

// kindIn returns the kind that the reply has in a version of the protocol.
func (r *Reply) kindIn(resp3 bool) Kind {
	if resp3 {
		return r.Kind
	}
	switch r.Kind {
	case KindMap, KindSet, KindPush:
		return KindArray
	case KindBoolean:
		return KindInteger
	case KindDouble, KindBigNumber, KindVerbatim:
		return KindBulk
	}
	return r.Kind
}

// Encode writes the reply. w keeps any error for its next Flush.
func (r *Reply) Encode(w *bufio.Writer, resp3 bool) {
	switch kind := r.kindIn(resp3); kind {
	case KindStatus, KindError, KindDouble, KindBigNumber:
		_ = w.WriteByte(byte(kind))
		PutLine(w, r.Data)
	case KindInteger:
		PutNumber(w, kind, r.Number)
	case KindBoolean:
		PutLine(w, append(w.AvailableBuffer(), byte(kind), "ft"[r.Number]))
	case KindBulk, KindVerbatim:
		data := r.Data
		if r.Kind != kind && r.Kind == KindVerbatim {
			data = data[len("txt:"):]
		}
		PutNumber(w, kind, int64(len(data)))
		PutLine(w, data)
	case KindNull:
		r.encodeNull(w, resp3)
	case KindArray, KindSet, KindPush, KindMap:
		count := len(r.Items)
		if kind == KindMap {
			count /= 2
		}
		PutNumber(w, kind, int64(count))
		for i := range r.Items {
			r.Items[i].Encode(w, resp3)
		}
	}
}

func (r *Reply) encodeNull(w *bufio.Writer, resp3 bool) {
	switch {
	case resp3:
		PutLine(w, append(w.AvailableBuffer(), byte(KindNull)))
	case r.Number == NullArray.Number:
		PutNumber(w, KindArray, -1)
	default:
		PutNumber(w, KindBulk, -1)
	}
}

// PutLine writes data and a line end.
func PutLine(w *bufio.Writer, data []byte) {
	_, _ = w.Write(data)
	_, _ = w.WriteString("\r\n")
}

// PutNumber writes the line that is, or starts, a reply.
func PutNumber(w *bufio.Writer, kind Kind, n int64) {
	PutLine(w, strconv.AppendInt(append(w.AvailableBuffer(), byte(kind)), n, 10))
}
