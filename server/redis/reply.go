package redis

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/kringle/kringle/kv"
)

// replyKind is the byte with which RESP3 starts a reply.
type replyKind byte

const (
	kindStatus  replyKind = '+'
	kindError   replyKind = '-'
	kindInteger replyKind = ':'
	kindBulk    replyKind = '$'
	kindNull    replyKind = '_'
	kindArray   replyKind = '*'
	kindMap     replyKind = '%'
)

// reply is an answer that is not yet encoded, so that making one on the peer's
// event loop copies no value.
type reply struct {
	kind   replyKind
	number int64
	data   []byte
	items  []reply
}

// replyOverhead is the memory that a reply costs beside its bytes.
const replyOverhead = 64

var (
	okay       = status("OK")
	null       = reply{kind: kindNull}
	badSyntax  = failure("ERR syntax error")
	notInteger = failure("ERR value is not an integer or out of range")
)

func status(text string) reply     { return reply{kind: kindStatus, data: []byte(text)} }
func integer(n int64) reply        { return reply{kind: kindInteger, number: n} }
func bulk(data []byte) reply       { return reply{kind: kindBulk, data: data} }
func text(s string) reply          { return bulk([]byte(s)) }
func array(items ...reply) reply   { return reply{kind: kindArray, items: items} }
func mapping(pairs ...reply) reply { return reply{kind: kindMap, items: pairs} }

func boolean(b bool) reply {
	if b {
		return integer(1)
	}
	return integer(0)
}

// failure makes an error reply. Its text may quote the client, whose line ends
// must not start a reply of their own, nor its escape codes reach a terminal.
func failure(format string, args ...any) reply {
	line := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))
	return reply{kind: kindError, data: []byte(line)}
}

// failed words an error of the store. It avoids TRYAGAIN and the like, on which
// some clients send a whole pipeline again, with the commands that were done.
func failed(err error) reply {
	switch {
	case errors.Is(err, kv.ErrUnknown):
		return failure("UNKNOWN %v", err)
	case errors.Is(err, kv.ErrUnavailable), errors.Is(err, kv.ErrDiskFull):
		return failure("NOTDONE %v", err)
	case errors.Is(err, kv.ErrNotNumber):
		return notInteger
	case errors.Is(err, kv.ErrOverflow):
		return failure("ERR increment or decrement would overflow")
	case errors.Is(err, kv.ErrDenied):
		return failure("NOPERM %v", err)
	}
	return failure("ERR %v", err)
}

// size returns the memory that the reply holds.
func (r *reply) size() int {
	n := replyOverhead + len(r.data)
	for i := range r.items {
		n += r.items[i].size()
	}
	return n
}

// encode writes the reply. w keeps any error for its next Flush.
func (r *reply) encode(w *bufio.Writer, resp3 bool) {
	switch r.kind {
	case kindStatus, kindError:
		put(w, append(w.AvailableBuffer(), byte(r.kind)))
		putLine(w, r.data)
	case kindInteger:
		putNumber(w, kindInteger, r.number)
	case kindBulk:
		putNumber(w, kindBulk, int64(len(r.data)))
		putLine(w, r.data)
	case kindNull:
		if resp3 {
			putLine(w, append(w.AvailableBuffer(), byte(kindNull)))
		} else {
			putNumber(w, kindBulk, -1)
		}
	case kindArray, kindMap:
		if r.kind == kindMap && resp3 {
			putNumber(w, kindMap, int64(len(r.items)/2))
		} else {
			putNumber(w, kindArray, int64(len(r.items)))
		}
		for i := range r.items {
			r.items[i].encode(w, resp3)
		}
	}
}

func put(w *bufio.Writer, data []byte) { _, _ = w.Write(data) }

func putLine(w *bufio.Writer, data []byte) {
	put(w, data)
	_, _ = w.WriteString("\r\n")
}

func putNumber(w *bufio.Writer, kind replyKind, n int64) {
	putLine(w, strconv.AppendInt(append(w.AvailableBuffer(), byte(kind)), n, 10))
}
