package rpc

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// The headers that describe a value.
const (
	// TTLHeader gives the time that a key has left, if it expires.
	TTLHeader = "Kringle-Ttl"
	// ExpireAtHeader gives the time at which it does, in Unix milliseconds.
	ExpireAtHeader = "Kringle-Expire-At"
	// LeasedHeader is there if the key belongs to a lease.
	LeasedHeader = "Kringle-Leased"
)

// NoTTL is the time to live of a key that does not expire.
const NoTTL = "none"

// ETag returns the entity tag of a version.
func ETag(v kv.Version) string { return `"` + strconv.FormatUint(uint64(v), 10) + `"` }

// ParseVersion reads a version, bare or as an entity tag.
func ParseVersion(text string) (kv.Version, bool) {
	v, err := strconv.ParseUint(strings.Trim(text, "\" \t\r\n"), 10, 64)
	return kv.Version(v), err == nil && v != 0
}

// ParseDuration reads a positive duration in Go's form, which may start with a
// number of days: 500ms, 30s, 1h30m, 7d.
func ParseDuration(text string) (time.Duration, error) {
	if number, found := strings.CutSuffix(strings.TrimSpace(text), "M"); found && strings.Trim(number, "0123456789.") == "" && number != "" {
		return 0, fmt.Errorf("%q could be minutes or months; write %sm for minutes, or give days, such as 30d", text, number)
	}
	days, rest, found := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "d")
	if !found {
		days, rest = "0", days
	}
	hours, err := time.ParseDuration(days + "h")
	d, restErr := time.ParseDuration("0s" + rest)
	switch {
	case err != nil || restErr != nil || hours < 0 || hours == 0 && d == 0 || days == "" || strings.Trim(days, "0123456789.") != "":
		return 0, fmt.Errorf("%q is not a time above zero with a unit, such as 30s, 5m, 12h or 7d", text)
	case hours > kv.MaxTTL/24 || d > kv.MaxTTL:
		return 0, fmt.Errorf("%q is more than 100 years", text)
	}
	return 24*hours + d, nil
}

// Duration is a time span that JSON shows as "1m30s".
type Duration time.Duration

// MarshalText writes Go's form.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText reads what ParseDuration reads.
func (d *Duration) UnmarshalText(text []byte) error {
	v, err := ParseDuration(string(text))
	*d = Duration(v)
	return err
}

// Record is a key in JSON: an entry of a list, a change, or a value. Bytes that
// are not UTF-8 go in the base64 fields. The version is a string because many
// JSON readers round large numbers.
type Record struct {
	Key         string     `json:"key,omitempty"`
	KeyBase64   []byte     `json:"key_base64,omitempty"`
	Version     kv.Version `json:"version,string,omitempty"`
	Size        *int64     `json:"size,omitempty"`
	TTL         Duration   `json:"ttl,omitempty"`
	Value       *string    `json:"value,omitempty"`
	ValueBase64 []byte     `json:"value_base64,omitempty"`
}

// RecordOf returns an entry's JSON form.
func RecordOf(e kv.Entry) Record {
	r := RecordOfKey(e.Key)
	r.Version, r.Size, r.TTL = e.Version, &e.Size, Duration(e.TTL)
	return r
}

// RecordOfKey returns a record with only a key.
func RecordOfKey(key string) (r Record) {
	r.Key, r.KeyBase64 = textOrBytes(key)
	return r
}

func textOrBytes(s string) (text string, bytes []byte) {
	if utf8.ValidString(s) {
		return s, nil
	}
	return "", []byte(s)
}

// RecordWithValue is RecordOf with the item's value, unless that was too large to list.
func RecordWithValue(i kv.Item) Record {
	r := RecordOf(i.Entry)
	if int64(len(i.Value)) == i.Size {
		r.SetValue(i.Value)
	}
	return r
}

// PackedRecordWithValue is RecordWithValue for a frame, which takes any bytes as they are.
func PackedRecordWithValue(i kv.Item) Record {
	r := RecordOf(i.Entry)
	r.ValueBase64 = i.Value
	return r
}

// Item is the inverse of RecordOf and RecordWithValue.
func (r Record) Item() kv.Item {
	item := kv.Item{Entry: r.Entry(), Value: r.ValueBase64}
	if r.Value != nil && *r.Value != "" {
		item.Value = []byte(*r.Value)
	}
	return item
}

// SumOf returns the JSON form of an Add's result.
func SumOf(r kv.Result) Record {
	return Record{Version: r.Version, Value: new(strconv.FormatInt(r.Number, 10))}
}

// SetValue puts value in the field that suits it.
func (r *Record) SetValue(value []byte) {
	if utf8.Valid(value) {
		r.Value = new(string(value))
	} else {
		r.ValueBase64 = value
	}
}

// Entry is the inverse of RecordOf.
func (r Record) Entry() kv.Entry {
	e := kv.Entry{Key: r.Key + string(r.KeyBase64), Version: r.Version, TTL: time.Duration(r.TTL)}
	if r.Size != nil {
		e.Size = *r.Size
	}
	return e
}

// Change is a watch's event in JSON.
type Change struct {
	Kind kv.EventKind `json:"event"`
	Record
	Token string `json:"token,omitempty"`
}

// ChangeOf returns an event's JSON form.
func ChangeOf(e kv.Event) Change {
	c := Change{Kind: e.Kind, Record: RecordOfKey(e.Key), Token: e.Token}
	if e.Kind == kv.Written || e.Kind == kv.Present {
		c.Record = RecordWithValue(kv.Item{Entry: kv.Entry{Key: e.Key, Size: e.Size}, Value: e.Value})
	}
	c.Version = e.Version
	return c
}

// Event is the inverse of ChangeOf.
func (c Change) Event() kv.Event {
	item := c.Item()
	return kv.Event{Kind: c.Kind, Key: item.Key, Version: item.Version, Size: item.Size, Value: item.Value, Token: c.Token}
}

// Page is one step of a scan.
type Page struct {
	Keys []Record `json:"keys"`
	Next uint64   `json:"next,string"`
}

// Invite asks for a ticket.
type Invite struct {
	Expires Duration  `json:"expires,omitempty"`
	Role    ring.Role `json:"role"`
}

// Ticket answers an Invite, or names the ticket to revoke.
type Ticket struct {
	Ticket string `json:"ticket"`
	// Guests also shuts out the guests that joined with a revoked ticket.
	Guests bool `json:"guests,omitempty"`
}

// Evict names the peer to shut out.
type Evict struct {
	// ID may also be a member's name.
	ID string `json:"id"`
}

// Recovery lists the arcs to revive, or those that were revived.
type Recovery struct {
	Arcs []ring.Outage `json:"arcs"`
}

// Stranded is the size of the chunks whose keys a recovery has lost.
type Stranded struct {
	Bytes int64 `json:"bytes"`
}
