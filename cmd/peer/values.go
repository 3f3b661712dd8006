package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/internal/rpc"
)

// cleanValues rewrites the values of flags, as people type them, into the forms
// that the library reads, and refuses the rest in plain words. It reads the flags'
// variables in the library's place.
func (l *line) cleanValues() error {
	if l.help {
		return nil
	}
	for _, f := range l.command().Flags {
		isTyped := func(word string) bool {
			name, _, _ := strings.Cut(word, "=")
			return slices.Contains(f.Names(), flagName(name))
		}
		variable, text, found := takeVariable(f)
		if !found || slices.ContainsFunc(l.flags, isTyped) {
			continue
		}
		value, err := cleanValue(f, text)
		if err != nil {
			return usageErrorf("$%s: %v", variable, err)
		}
		l.variables = append(l.variables, "--"+f.Names()[0]+"="+value)
	}
	for i, word := range l.flags {
		name, text, hasValue := strings.Cut(word, "=")
		if !hasValue {
			continue
		}
		value, err := cleanValue(findFlag(l.command().Flags, flagName(name)), text)
		if err != nil {
			return usageErrorf("%s: %v", name, err)
		}
		l.flags[i] = name + "=" + value
	}
	return nil
}

// takeVariable returns the text of a flag's variable, and hides that from the library.
func takeVariable(f cli.Flag) (variable, text string, found bool) {
	names := reflect.ValueOf(f).Elem().FieldByName("EnvVars")
	if names.Len() == 0 {
		return "", "", false
	}
	variable = names.Index(0).String()
	names.SetZero()
	text, found = os.LookupEnv(variable)
	// An env file may end its lines in CRLF, and Docker keeps the quotes in one.
	text = strings.TrimSpace(text)
	if n := len(text) - 1; n > 0 && text[0] == text[n] && strings.ContainsAny(text[:1], `"'`) {
		text = text[1:n]
	}
	switch f.(type) {
	case *cli.StringFlag, *cli.StringSliceFlag, *cli.BoolFlag:
		return variable, text, found // An empty one switches a remembered setting off.
	}
	return variable, text, text != ""
}

func cleanValue(f cli.Flag, text string) (string, error) {
	trimmed := strings.TrimSpace(text)
	switch f := f.(type) {
	case *cli.BoolFlag:
		return cleanSwitch(trimmed)
	case *cli.IntFlag, *cli.Int64Flag:
		n, err := strconv.ParseInt(trimmed, baseOf(trimmed), 0)
		return strconv.FormatInt(n, 10), wholeNumberError(trimmed, "a whole number", err)
	case *cli.UintFlag, *cli.Uint64Flag:
		n, err := strconv.ParseUint(trimmed, baseOf(trimmed), 64)
		return strconv.FormatUint(n, 10), wholeNumberError(trimmed, "a whole number from 0 up", err)
	case *cli.Float64Flag:
		return cleanFraction(trimmed)
	case *cli.DurationFlag:
		if d, err := time.ParseDuration(trimmed); err == nil {
			return d.String(), nil // The command judges 0 and less.
		}
		d, err := rpc.ParseDuration(trimmed)
		return d.String(), err
	case *cli.GenericFlag:
		if _, isSpan := f.Value.(*span); isSpan {
			return text, new(span).Set(text)
		}
	}
	return text, nil
}

func cleanSwitch(text string) (string, error) {
	switch strings.ToLower(text) {
	case "true", "t", "1", "yes", "y", "on":
		return "true", nil
	case "false", "f", "0", "no", "n", "off", "":
		return "false", nil
	}
	return "", fmt.Errorf("%q is neither on nor off; give true, yes or on, or false, no or off", text)
}

// baseOf keeps a leading zero from meaning octal.
func baseOf(number string) int {
	if strings.Trim(number, "+-0123456789") == "" {
		return 10
	}
	return 0
}

func wholeNumberError(text, kind string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("%q is too large", text)
	}
	return fmt.Errorf("%q is not %s; give digits alone, such as 3 or 10000", text, kind)
}

func cleanFraction(text string) (string, error) {
	number, percent := strings.CutSuffix(text, "%")
	x, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return "", fmt.Errorf("%q is not a number; write it with a point, as 0.05, or as 5%%", text)
	}
	if percent {
		x /= 100
	}
	return strconv.FormatFloat(x, 'g', -1, 64), nil
}

// parseSize reads a number of bytes, with or without a unit.
func parseSize(text string) (uint64, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf("the comma in %q could mark decimals or thousands; write 1.5GB or 1500MB", text)
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64/4 {
		return 0, fmt.Errorf("%q is not a size such as 500MB or 20GiB", text)
	}
	return size, nil
}

// parseCapacity is parseSize for room on a disk, where nobody means a few bytes.
func parseCapacity(text string) (uint64, error) {
	size, err := parseSize(text)
	text = strings.TrimSpace(text)
	number, notBare := strconv.ParseFloat(text, 64)
	if err == nil && notBare == nil && number > 0 && size < 1<<20 {
		return 0, fmt.Errorf("%q has no unit; write %sMB or %sGB", text, text, text)
	}
	return size, err
}
