package api

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
)

func (s streams) ExportTable(ctx context.Context, request *v1.ExportTableRequest, stream rpc.ReportServiceExportTableServerStream) error {
	return s.read.WriteTable(ctx, request, sender(func(chunk []byte) error { return stream.Send(&v1.ExportTableResponse{Chunk: chunk}) }))
}
