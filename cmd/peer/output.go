package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/kringle/kringle/guid"
)

// report prints a command's result: v as one line of JSON under --json, and
// otherwise what text writes, with the cells between tabs lined up.
func report(c *cli.Context, v any, text func(w io.Writer)) error {
	if c.Bool("json") {
		return jsonLines(c.App.Writer).Encode(v)
	}
	w := columns(c.App.Writer)
	text(w)
	return w.Flush()
}

// reportEach prints a list as it comes: each item's form as a line of JSON under --json, and
// otherwise what text writes.
func reportEach[T, J any](c *cli.Context, items iter.Seq2[T, error], form func(T) J, text func(io.Writer, T) error) error {
	w := bufio.NewWriter(c.App.Writer)
	if lines := jsonLines(w); c.Bool("json") {
		text = func(_ io.Writer, item T) error { return lines.Encode(form(item)) }
	}
	begun := false
	for item, err := range items {
		if err == nil {
			err = text(w, item)
		}
		if err != nil && !begun {
			return err
		}
		if err != nil {
			return errors.Join(fmt.Errorf("the list is incomplete: %w", err), w.Flush())
		}
		begun = true
	}
	return w.Flush()
}

// columns lines up the cells between tabs, once it is flushed.
func columns(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func jsonLines(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// counted returns "1 key" or "2,048 keys".
func counted[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// shortIDs lists peers for people to read.
func shortIDs(ids []guid.ID) string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = id.Short()
	}
	return strings.Join(words, " ")
}

// notef prints a line that is no result, so it goes to standard error.
func notef(c *cli.Context, format string, args ...any) {
	fmt.Fprintf(c.App.ErrWriter, format+"\n", args...)
}

// printable returns a key or another user's text as it is if that is safe on
// one line of a terminal, and otherwise in quotes with Go's escapes.
func printable(s string) string {
	if !utf8.ValidString(s) || strings.HasPrefix(s, `"`) || strings.ContainsFunc(s, unprintable) {
		return strconv.Quote(s)
	}
	return s
}

// oneWord is printable for a name that other words follow.
func oneWord(s string) string {
	if strings.Contains(s, " ") {
		return strconv.Quote(s)
	}
	return printable(s)
}

// describeValue is printable for a value, and gives only the size of one that was left out.
func describeValue(value []byte, size int64) string {
	if int64(len(value)) != size {
		return "(" + humanize.IBytes(uint64(size)) + ")"
	}
	return printable(string(value))
}

func unprintable(r rune) bool { return !unicode.IsGraphic(r) }

// harmless keeps a message, which may quote a peer, from driving the terminal.
func harmless(message string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && unprintable(r) {
			return unicode.ReplacementChar
		}
		return r
	}, message)
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progress starts a bar on standard error, drawn only on a terminal. A total
// of -1 is unknown. Advance it with Add or Write; Finish clears it.
func progress(c *cli.Context, label string, total int64, inBytes bool) *progressbar.ProgressBar {
	if total == 0 {
		total = -1
	}
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(c.App.ErrWriter),
		progressbar.OptionSetVisibility(isTerminal(c.App.ErrWriter)),
		progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(inBytes),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}
