package api

import (
	"context"
	"io"
	"iter"
	"net/http"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/pubsub"
)

func (s *Server) multicastRoutes() {
	s.handleForApps("POST "+rpc.ChannelsPath+"{channel...}", handler(s.publish))
	s.handleForApps("GET "+rpc.ChannelsPath+"{channel...}", handler(s.subscribe))
}

func (s *Server) publish(w http.ResponseWriter, r *http.Request) error {
	channel, size := r.PathValue("channel"), r.ContentLength
	if err := options(r).err; err != nil {
		return err
	}
	if err := pubsub.Check(channel, size); err != nil {
		return err
	}
	if size < 0 {
		size = pubsub.MaxMessage
	}
	hold, err := s.reserve(r.Context(), size)
	if err != nil {
		return err
	}
	defer hold.Release()
	// One byte too many is enough for Publish to refuse it.
	data, err := io.ReadAll(io.LimitReader(s.upload(w, r), pubsub.MaxMessage+1))
	if err != nil {
		return err
	}
	Reply(w, done{}, s.busOf(r).Publish(r.Context(), channel, data))
	return nil
}

func (s *Server) subscribe(w http.ResponseWriter, r *http.Request) error {
	if err := options(r).err; err != nil {
		return err
	}
	return follow(s, w, r, func(ctx context.Context, _ *lines) iter.Seq2[rpc.Delivery, error] {
		return feed.Convert(s.busOf(r).Subscribe(ctx, r.PathValue("channel")), rpc.DeliveryOf)
	})
}
