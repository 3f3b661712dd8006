package rpc

import (
	"encoding/json"
	"fmt"

	"github.com/kringle/kringle/kv"
)

// OutcomeTrailer follows an export, with its totals or its error as JSON.
const OutcomeTrailer = "Kringle-Outcome"

// Go's HTTP client refuses trailers that outgrow its buffer.
const maxOutcome = 1024

type outcome struct {
	kv.Totals
	Error
}

// FormatOutcome returns the value of OutcomeTrailer.
func FormatOutcome(totals kv.Totals, err error) string {
	var v any = totals
	if err != nil {
		e := ErrorOf(err)
		e.Message = e.Message[:min(len(e.Message), maxOutcome)]
		v = e
	}
	text, _ := json.Marshal(v)
	return string(text)
}

// ParseOutcome is the inverse of FormatOutcome.
func ParseOutcome(text string) (kv.Totals, error) {
	var o outcome
	if json.Unmarshal([]byte(text), &o) != nil {
		return o.Totals, fmt.Errorf("%w: the export ended without its totals", kv.ErrUnavailable)
	}
	if o.Code != "" {
		return o.Totals, &o.Error
	}
	return o.Totals, nil
}
