package api

import (
	"bufio"
	"context"
	"io"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
)

// streams serves the queries that answer in many messages.
type streams struct {
	use UseCases
}

func (s streams) ExportRecord(ctx context.Context, request *v1.ExportRecordRequest, stream rpc.AuditServiceExportRecordServerStream) error {
	export, err := s.use.Queries.Export(ctx, request, true)
	if err != nil {
		return err
	}
	return export.Write(sender(func(chunk []byte) error { return stream.Send(&v1.ExportRecordResponse{Chunk: chunk}) }))
}

func (s streams) ExportLog(ctx context.Context, _ *v1.ExportLogRequest, stream rpc.AuditServiceExportLogServerStream) error {
	return sendCounted(ctx, s.use.Queries.WriteLog, func(chunk []byte, done, total uint64) error {
		return stream.Send(&v1.ExportLogResponse{Chunk: chunk, CommitsSent: done, Commits: total})
	})
}

func (s streams) AuditLog(ctx context.Context, _ *v1.AuditLogRequest, stream rpc.AuditServiceAuditLogServerStream) error {
	return s.use.Reports.CheckLog(ctx, stream.Send)
}

func (s streams) Backup(ctx context.Context, _ *v1.BackupRequest, stream rpc.AuditServiceBackupServerStream) error {
	return sendCounted(ctx, s.use.Backups.Take, func(chunk []byte, done, total uint64) error {
		return stream.Send(&v1.BackupResponse{Chunk: chunk, BytesRead: done, BytesTotal: total})
	})
}

// sendCounted sends what write writes, each chunk with the progress that write last reported.
func sendCounted(ctx context.Context, write func(context.Context, io.Writer, func(done, total uint64)) error, send func(chunk []byte, done, total uint64) error) error {
	var done, total uint64
	out := bufio.NewWriterSize(sender(func(chunk []byte) error { return send(chunk, done, total) }), sentChunkBytes)
	if err := write(ctx, out, func(now, of uint64) { done, total = now, of }); err != nil {
		return err
	}
	return out.Flush()
}

func (s streams) Watch(ctx context.Context, request *v1.WatchRequest, stream rpc.FeedServiceWatchServerStream) error {
	return s.use.Feed.Watch(ctx, request, stream.Send)
}

func (s streams) ExportTable(ctx context.Context, request *v1.ExportTableRequest, stream rpc.ReportServiceExportTableServerStream) error {
	leftOut, err := s.use.Reports.WriteTable(ctx, request, sender(func(chunk []byte) error { return stream.Send(&v1.ExportTableResponse{Chunk: chunk}) }))
	if err != nil || leftOut == nil {
		return err
	}
	return stream.Send(&v1.ExportTableResponse{LeftOut: leftOut})
}

// A sender is an io.Writer that sends its input as stream messages of bounded size.
type sender func(chunk []byte) error

func (send sender) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, sentChunkBytes) {
		if err := send(chunk); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
