package rpc

import (
	"unicode/utf8"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/pubsub"
)

// ChannelsPath is followed by a channel's name.
const ChannelsPath = "/v1/channels/"

// Delivery is a subscriber's event in JSON. Data that is not UTF-8 goes in base64.
type Delivery struct {
	Kind       pubsub.Kind `json:"event"`
	Publisher  guid.ID     `json:"publisher,omitzero"`
	Source     uint64      `json:"source,string,omitempty"`
	Number     uint64      `json:"number,string,omitempty"`
	Data       *string     `json:"data,omitempty"`
	DataBase64 []byte      `json:"data_base64,omitempty"`
}

// DeliveryOf returns an event's JSON form.
func DeliveryOf(e pubsub.Event) Delivery {
	d := Delivery{Kind: e.Kind, Publisher: e.Publisher, Source: e.ID.Source, Number: e.ID.Number}
	if !utf8.Valid(e.Data) {
		d.DataBase64 = e.Data
	} else if e.Kind == pubsub.Message {
		d.Data = new(string(e.Data))
	}
	return d
}

// Event is the inverse of DeliveryOf.
func (d Delivery) Event() pubsub.Event {
	e := pubsub.Event{Kind: d.Kind, Publisher: d.Publisher, ID: pubsub.ID{Source: d.Source, Number: d.Number}, Data: d.DataBase64}
	if d.Data != nil && *d.Data != "" {
		e.Data = []byte(*d.Data)
	}
	return e
}
