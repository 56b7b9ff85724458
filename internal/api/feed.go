package api

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
)

func (s streams) Watch(ctx context.Context, request *v1.WatchRequest, stream rpc.FeedServiceWatchServerStream) error {
	return s.read.WatchFeed(ctx, request, stream.Send)
}
