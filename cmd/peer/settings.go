package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/store"
)

const settingsFile = "settings.json"

// settings is what a folder remembers of "peer up", beyond what the node does.
type settings struct {
	// Flags holds the values of flags, by name.
	Flags map[string][]string `json:"flags"`
	// Ports holds the port that each service was given when none was named.
	Ports map[string]int `json:"ports"`
}

func loadSettings(dir string) (*settings, error) {
	path := filepath.Join(dir, settingsFile)
	s := &settings{}
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	default:
		if err := json.Unmarshal(text, s); err != nil {
			return nil, fmt.Errorf("%s is damaged (%w); delete it, and give this peer's flags again", path, err)
		}
	}
	if s.Flags == nil {
		s.Flags = map[string][]string{}
	}
	if s.Ports == nil {
		s.Ports = map[string]int{}
	}
	// An earlier release took sizes that are now refused as ambiguous. They keep their meaning.
	for i, text := range s.Flags["cache-size"] {
		_, refusal := parseCapacity(text)
		if size, err := humanize.ParseBytes(text); refusal != nil && err == nil {
			s.Flags["cache-size"][i] = fmt.Sprint(size, "B")
		}
	}
	return s, nil
}

func (s *settings) save(dir string) error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return store.WriteFile(filepath.Join(dir, settingsFile), append(text, '\n'))
}

// merge gives each flag that is not set its last value, and remembers the rest.
// The value "off" forgets one.
func (s *settings) merge(c *cli.Context, flags []cli.Flag) error {
	for _, f := range flags {
		name := f.Names()[0]
		if _, many := f.(*cli.StringSliceFlag); many && c.IsSet(name) {
			noteDropped(c, name, s.Flags[name])
		}
		if c.IsSet(name) {
			s.Flags[name] = valuesOf(c, name)
		}
		values := s.Flags[name]
		if len(values) == 0 {
			delete(s.Flags, name)
		}
		var err error
		switch f := f.(type) {
		case *cli.StringSliceFlag:
			if len(values) > 0 || c.IsSet(name) {
				// This form replaces the list, where a plain value would add to it.
				err = c.Set(name, cli.NewStringSlice(values...).Serialize())
			}
		default:
			if len(values) > 0 {
				err = c.Set(name, values[0])
			} else if text, ok := f.(*cli.StringFlag); ok && c.IsSet(name) {
				err = c.Set(name, text.Value)
			}
		}
		if err != nil {
			return fmt.Errorf("--%s in %s: %w; give the flag again", name, settingsFile, err)
		}
	}
	return nil
}

// noteDropped warns a user who meant to add to a list.
func noteDropped(c *cli.Context, name string, remembered []string) {
	given := valuesOf(c, name)
	for _, value := range remembered {
		if len(given) > 0 && !slices.Contains(given, value) {
			notef(c, "--%s replaces the remembered list, and drops %s; give it again to keep it.", name, printable(value))
		}
	}
}

// valuesOf returns nil for a flag that is not set, and an empty list for "off".
func valuesOf(c *cli.Context, name string) []string {
	if !c.IsSet(name) {
		return nil
	}
	values := []string{strings.TrimSpace(c.String(name))}
	if _, many := c.Value(name).(cli.StringSlice); many {
		values = c.StringSlice(name)
		// A variable cannot be repeated, so there spaces or commas part the values.
		if !typed(c, name) {
			values = strings.FieldsFunc(strings.Join(values, " "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		}
	}
	return slices.DeleteFunc(append([]string{}, values...), func(v string) bool { return v == "" || v == "off" })
}

// withVariables lets PEER_REPLACE_AFTER stand for --replace-after, and so on.
func withVariables(flags []cli.Flag) []cli.Flag {
	for _, f := range flags {
		name := "PEER_" + strings.ToUpper(strings.ReplaceAll(f.Names()[0], "-", "_"))
		// Every kind of flag has this field, and no interface reaches it.
		reflect.ValueOf(f).Elem().FieldByName("EnvVars").Set(reflect.ValueOf([]string{name}))
	}
	return flags
}
