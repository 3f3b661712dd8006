package rpc

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kringle/kringle/kv"
)

const (
	// TxnPath takes a transaction, and answers with a TxnResult.
	TxnPath = "/v1/txn"
	// FailedHeader gives the index of the compare that did not hold.
	FailedHeader = "Kringle-Failed-Compare"
)

// operands is what a compare and an operation have in common.
type operands struct {
	Key         string  `json:"key"`
	KeyBase64   []byte  `json:"key_base64"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"value_base64"`
	// Version is a string because many JSON writers round large numbers.
	Version *string `json:"version"`
}

func (o operands) parse() (key string, value []byte, hasValue bool, err error) {
	switch {
	case o.Key != "" && o.KeyBase64 != nil, o.Value != nil && o.ValueBase64 != nil:
		return "", nil, false, errors.New("give a key or a value as text or in base64, not both")
	case o.Value != nil:
		value = []byte(*o.Value)
	default:
		value = o.ValueBase64
	}
	return o.Key + string(o.KeyBase64), value, o.Value != nil || o.ValueBase64 != nil, nil
}

// compare has a key, and one of a version, a value, Absent and Present.
type compare struct {
	operands
	Absent  bool `json:"absent"`
	Present bool `json:"present"`
}

func (c compare) addTo(txn *kv.Txn) (size int, err error) {
	key, value, byValue, err := c.parse()
	if err != nil {
		return 0, err
	}
	parsed, conditions := kv.Compare{Key: key, Value: value}, 0
	for condition, given := range map[kv.Condition]bool{
		kv.IfAbsent: c.Absent, kv.IfPresent: c.Present, kv.IfVersion: c.Version != nil, kv.IfValue: byValue,
	} {
		if given {
			parsed.If = condition
			conditions++
		}
	}
	if conditions != 1 {
		return 0, errors.New(`it needs a key and just one of "version", "value", "absent": true and "present": true`)
	}
	if c.Version != nil {
		var valid bool
		if parsed.Version, valid = ParseVersion(*c.Version); !valid {
			return 0, fmt.Errorf(`no key has the version %.40q; for a key that does not exist, give "absent": true`, *c.Version)
		}
	}
	txn.If = append(txn.If, parsed)
	return len(key) + len(value), nil
}

// txnOp is a "get", a "stat", a "put", a "touch" or a "remove".
type txnOp struct {
	operands
	Op      string  `json:"op"`
	TTL     *string `json:"ttl"`
	KeepTTL bool    `json:"keep_ttl"`
	Lease   string  `json:"lease"`
}

var txnKinds = map[string]kv.Kind{"get": kv.Get, "stat": kv.Stat, "put": kv.Put, "touch": kv.Touch, "remove": kv.Remove}

func (o txnOp) addTo(txn *kv.Txn) (size int, err error) {
	key, value, hasValue, err := o.parse()
	kind, known := txnKinds[strings.ToLower(strings.TrimSpace(o.Op))]
	var ttl time.Duration
	switch {
	case err != nil:
	case !known:
		err = fmt.Errorf(`"op" is "get", "stat", "put", "touch" or "remove", not %.40q`, o.Op)
	case hasValue != (kind == kv.Put):
		err = errors.New(`a put needs a "value" or a "value_base64", and no other takes one`)
	case o.Version != nil:
		err = errors.New(`it takes no "version"; give that as a compare, under "if"`)
	case o.TTL != nil && (*o.TTL != NoTTL || o.KeepTTL):
		ttl, err = ParseDuration(*o.TTL)
	}
	txn.Then = append(txn.Then, kv.Op{Kind: kind, Key: key, Value: value, TTL: ttl, KeepTTL: o.KeepTTL, Lease: o.Lease})
	return len(key) + len(value) + len(o.Lease), err
}

// TxnResult has a record for each operation. Only a read that found its key has more than the key.
type TxnResult struct {
	Results []Record `json:"results"`
}

// TxnResultOf returns the JSON form of a transaction's result.
func TxnResultOf(txn kv.Txn, result kv.TxnResult) TxnResult {
	records := make([]Record, len(result.Results))
	for i, r := range result.Results {
		records[i] = RecordOfKey(txn.Then[i].Key)
		if r.Version != 0 {
			records[i] = RecordOf(kv.Entry{Key: txn.Then[i].Key, Version: r.Version, Size: r.Size, TTL: r.TTL})
		}
		if r.Version != 0 && txn.Then[i].Kind == kv.Get {
			records[i].SetValue(r.Value)
		}
	}
	return TxnResult{records}
}
