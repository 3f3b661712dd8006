package redis

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/kv"
)

const (
	// readBuffer is also the length of the longest inline command.
	readBuffer = 16 << 10
	// argOverhead is the memory that an argument costs beside its bytes.
	argOverhead = 32
	// chargeStep is how much memory may be taken before it is charged for.
	chargeStep = 16 << 10
)

// limits bound one command.
type limits struct {
	// keep is the memory that a command may take. A larger one is read to its
	// end and dropped, so that its sender gets to see the error.
	keep int
	// args and bulk bound the announced lengths. Past them the connection ends.
	args, bulk int64
}

var (
	// A client that has not shown the token needs room for HELLO and no more.
	strangerLimits = limits{keep: 4 << 10, args: 10, bulk: 16 << 10}
	memberLimits   = limits{keep: MaxCommand, args: 1 << 20, bulk: 512 << 20}
)

var (
	errOversized = errors.New("command is too large")
	errNoRoom    = errors.New("no memory for the command")
)

// protocolError is input after which the next command cannot be found.
type protocolError string

func (e protocolError) Error() string { return "Protocol error: " + string(e) }

// reader parses commands, which look the same in RESP2 and RESP3. For a length
// that is only announced it takes at most kv.MaxInline bytes.
type reader struct {
	in     *bufio.Reader
	limits limits
	// charge is told of memory before it is taken.
	charge func(bytes int)
	// reserve, if set, waits for room for a command's first large word.
	reserve func(size int64) (*budget.Hold, error)
	// cost and room are those of the latest command. owed has not been charged yet.
	cost, owed int
	room       *budget.Hold
	args       []string
}

func newReader(in io.Reader, charge func(int)) *reader {
	return &reader{in: bufio.NewReaderSize(in, readBuffer), limits: strangerLimits, charge: charge}
}

// next returns the words of the next command, at least one. The slice is valid
// until the next call. After errOversized or errNoRoom, the next command can still be read.
func (r *reader) next() ([]string, error) {
	clear(r.args)
	if cap(r.args) > 64 {
		r.args = nil
	}
	r.args, r.cost = r.args[:0], 0
	for len(r.args) == 0 {
		line, err := r.line()
		if err != nil {
			return nil, err
		}
		if len(line) > 0 && line[0] == '*' {
			err = r.array(line[1:])
		} else {
			err = r.inline(line)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.args, nil
}

func (r *reader) line() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, protocolError("too big inline request")
	}
	if err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(line[:len(line)-1], []byte{'\r'}), nil
}

func (r *reader) take(n int) {
	r.cost += n
	r.owed += n
	if r.owed > chargeStep {
		r.charge(r.owed)
		r.owed = 0
	}
}

func (r *reader) array(count []byte) error {
	n, ok := parseInt(count)
	if !ok || n > r.limits.args {
		return protocolError("invalid multibulk length")
	}
	var refusal error
	for range n {
		line, err := r.line()
		if err != nil {
			return err
		}
		if len(line) == 0 || line[0] != '$' {
			return protocolError("expected '$'")
		}
		size, ok := parseInt(line[1:])
		if !ok || size < 0 || size > r.limits.bulk {
			return protocolError("invalid bulk length")
		}
		if refusal == nil {
			refusal = r.admit(size)
		}
		if refusal != nil {
			_, err = r.in.Discard(int(size))
		} else {
			err = r.bulk(int(size))
		}
		if err != nil {
			return err
		}
		if line, err = r.line(); err != nil {
			return err
		}
		if len(line) > 0 {
			return protocolError("bulk string is longer than announced")
		}
	}
	return refusal
}

func (r *reader) admit(size int64) (err error) {
	if r.cost+int(size)+argOverhead > r.limits.keep {
		return errOversized
	}
	if size > budget.FreeValue && r.room == nil && r.reserve != nil {
		r.room, err = r.reserve(size)
	}
	if err != nil {
		return errNoRoom
	}
	return nil
}

func (r *reader) bulk(size int) error {
	var arg []byte
	r.take(argOverhead)
	for have := 0; have < size; have = len(arg) {
		more := min(size-have, max(have, kv.MaxInline))
		r.take(more)
		arg = slices.Grow(arg, more)[:have+more]
		if _, err := io.ReadFull(r.in, arg[have:]); err != nil {
			return err
		}
	}
	r.args = append(r.args, stringOf(arg))
	return nil
}

// inline splits a line as people type it: at spaces, with quotes around words
// that hold some.
func (r *reader) inline(line []byte) error {
	const spaces = " \t\r"
	for {
		if line = bytes.TrimLeft(line, spaces); len(line) == 0 {
			return nil
		}
		var word []byte
		for len(line) > 0 && strings.IndexByte(spaces, line[0]) < 0 {
			if line[0] != '"' && line[0] != '\'' {
				word, line = append(word, line[0]), line[1:]
				continue
			}
			var closed bool
			word, line, closed = unquote(word, line)
			if !closed || len(line) > 0 && strings.IndexByte(spaces, line[0]) < 0 {
				return protocolError("unbalanced quotes in request")
			}
		}
		if r.cost+len(word)+argOverhead > r.limits.keep {
			return errOversized
		}
		r.take(len(word) + argOverhead)
		r.args = append(r.args, string(word))
	}
}

// unquote appends to word the quoted text with which line starts.
func unquote(word, line []byte) (_, rest []byte, closed bool) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		c := line[i]
		if c == quote {
			return word, line[i+1:], true
		}
		if c == '\\' && i+1 < len(line) && (quote == '"' || line[i+1] == quote) {
			i++
			c = line[i]
			if at := strings.IndexByte("nrtba", c); at >= 0 {
				c = "\n\r\t\b\a"[at]
			} else if c == 'x' && i+2 < len(line) {
				if n, err := strconv.ParseUint(string(line[i+1:i+3]), 16, 8); err == nil {
					c, i = byte(n), i+2
				}
			}
		}
		word = append(word, c)
	}
	return word, nil, false
}

// parseInt reads an integer as Redis does: no sign but minus, no leading zero.
func parseInt[T string | []byte](text T) (int64, bool) {
	if len(text) == 0 || len(text) > len("-9223372036854775808") || text[0] == '+' || len(text) > 1 && (text[0] == '0' || text[0] == '-' && text[1] == '0') {
		return 0, false
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}
