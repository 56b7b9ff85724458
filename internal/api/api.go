// Package api is the Connect door. It authenticates, hands each request to the
// use case of the same name, and turns refusals into Connect errors.
package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/feed/webhook"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/report"
)

const (
	// MaxRequestBytes is enough for the largest document, escaped as JSON.
	MaxRequestBytes = 2 << 20
	// bulkTimeout replaces gate.CallTimeout for a call that may read every process.
	bulkTimeout      = 15 * time.Minute
	compressMinBytes = 16 << 10
)

type services interface {
	rpc.DirectoryServiceHandler
	rpc.ProtocolServiceHandler
	rpc.ProcessServiceHandler
	rpc.ReviewServiceHandler
	rpc.AuditServiceHandler
	rpc.ContractServiceHandler
	rpc.FeedServiceHandler
	rpc.ReportServiceHandler
}

type (
	queries  = query.Service
	reports  = report.Service
	commands = command.Service
)

// engine serves every RPC.
type engine struct {
	*queries
	*reports
	*commands
	streams
}

// replica is a projector's handler. It serves the reads, and every other method resolves to the
// more deeply embedded unimplemented handlers.
type replica struct {
	*queries
	*reports
	streams
	unimplemented
}

type unimplemented struct {
	rpc.UnimplementedDirectoryServiceHandler
	rpc.UnimplementedProtocolServiceHandler
	rpc.UnimplementedProcessServiceHandler
	rpc.UnimplementedReviewServiceHandler
	rpc.UnimplementedAuditServiceHandler
	rpc.UnimplementedContractServiceHandler
	rpc.UnimplementedFeedServiceHandler
	rpc.UnimplementedReportServiceHandler
}

// UseCases are what the API serves. A projector has no Commands, and refuses them.
type UseCases struct {
	Queries  *query.Service
	Reports  *report.Service
	Feed     *feed.Service
	Backups  *backup.Service
	Commands *command.Service
	Webhooks *webhook.Service
	Mail     *mail.Service
}

// Mount serves the API, with reflection and gRPC's health service, on mux.
func Mount(mux *http.ServeMux, use UseCases, health Health, logger *slog.Logger) {
	read, write := use.Queries, use.Commands
	var handlers services = engine{queries: read, reports: use.Reports, commands: write, streams: streams{use}}
	var webhooks rpc.WebhookServiceHandler = use.Webhooks
	var mailing rpc.MailServiceHandler = use.Mail
	if write == nil {
		handlers = replica{queries: read, reports: use.Reports, streams: streams{use}}
		webhooks, mailing = rpc.UnimplementedWebhookServiceHandler{}, rpc.UnimplementedMailServiceHandler{}
	}
	server := connect.NewServer(guard{read.Identity, logger}.intercept)
	rpc.RegisterDirectoryServiceHandler(server, handlers)
	rpc.RegisterProtocolServiceHandler(server, handlers)
	rpc.RegisterProcessServiceHandler(server, handlers)
	rpc.RegisterReviewServiceHandler(server, handlers)
	rpc.RegisterAuditServiceHandler(server, handlers)
	rpc.RegisterReportServiceHandler(server, handlers)
	rpc.RegisterContractServiceHandler(server, handlers)
	rpc.RegisterFeedServiceHandler(server, handlers)
	rpc.RegisterWebhookServiceHandler(server, webhooks)
	rpc.RegisterMailServiceHandler(server, mailing)
	files := materials{read, write, guard{read.Identity, logger}}
	rpc.RegisterMaterialServiceHandler(server, files)
	files.guard.mount(mux, files.routes())
	files.guard.mount(mux, publicLog{read}.routes())
	names := []string{grpchealth.HealthV1ServiceName, grpcreflect.ReflectV1ServiceName, grpcreflect.ReflectV1AlphaServiceName}
	for spec := range server.Specs() {
		names = append(names, path.Base(path.Dir(spec.Procedure)))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	healthChecker{health, names}.mount(mux)
	grpcreflect.Register(server, grpcreflect.WithNamer(grpcreflect.NamerFunc(func() []string { return names })))
	connecthttp.Mount(mux, server,
		connecthttp.WithCodecs(newBinaryCodec(), newJSONCodec()),
		connecthttp.WithReadMaxBytes(MaxRequestBytes),
		connecthttp.WithCompressMinBytes(compressMinBytes))
}

type guard struct {
	identity *identity.Service
	logger   *slog.Logger
}

// intercept authenticates and admits an RPC before its request is read, and converts its failure.
// Only reflection needs no token, because it describes the API and no data.
func (g guard) intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) (err error) {
		gate.Name(ctx, methodOf(spec))
		request := ctx // without the timeout, which has ended by the time a failure is explained
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
			if err != nil {
				err = g.explain(request, spec, err)
			}
		}()
		if strings.HasPrefix(spec.Procedure, "/grpc.reflection.") {
			if err := gate.Admit(ctx, gate.Anonymous, ""); err != nil {
				return err
			}
			return next(ctx, spec, stream)
		}
		if spec.StreamType == connect.StreamTypeUnary {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeoutOf(spec))
			defer cancel()
		}
		return g.serveAdmitted(ctx, spec, stream, next)
	}
}

// A route is a plain HTTP handler. It returns an error only if it has not begun to write its response.
type route func(w http.ResponseWriter, r *http.Request) error

// mount serves routes by their patterns, and gives their failures the form of an RPC's.
func (g guard) mount(mux *http.ServeMux, routes map[string]route) {
	failures := connecthttp.NewErrorWriter()
	for pattern, serve := range routes {
		gate.Handle(mux, pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil {
				w.Header().Set("X-Content-Type-Options", "nosniff")
				w.Header().Set("Cache-Control", "no-store")
				// The writer picks a protocol by the request's headers, which here describe a file.
				plain := r.Clone(r.Context())
				plain.Header = http.Header{"Content-Type": {"application/json"}}
				_ = failures.Write(w, plain, g.explain(r.Context(), connect.Spec{Procedure: pattern}, err)) // fails only if the client has gone
			}
		}))
	}
}

func timeoutOf(spec connect.Spec) time.Duration {
	if strings.HasPrefix(spec.Procedure, "/"+rpc.AuditServiceName) || strings.HasPrefix(spec.Procedure, "/"+rpc.ReportServiceName) ||
		spec.Procedure == rpc.MaterialServiceEraseFileProcedure {
		return bulkTimeout
	}
	return gate.CallTimeout
}

var codes = map[refusal.Class]connect.Code{
	refusal.BadInput:   connect.CodeInvalidArgument,
	refusal.Anonymous:  connect.CodeUnauthenticated,
	refusal.Forbidden:  connect.CodePermissionDenied,
	refusal.Missing:    connect.CodeNotFound,
	refusal.Duplicate:  connect.CodeAlreadyExists,
	refusal.WrongState: connect.CodeFailedPrecondition,
	refusal.Exhausted:  connect.CodeResourceExhausted,
	refusal.TryAgain:   connect.CodeUnavailable,
	refusal.Broken:     connect.CodeDataLoss,
}

func (g guard) explain(ctx context.Context, spec connect.Spec, err error) error {
	if transport, ok := errors.AsType[*connect.Error](err); ok && !gate.Recognizes(err) {
		switch transport.Code() {
		case connect.CodeUnimplemented:
			err = refusal.ReadOnly.New("this is a projector, which serves queries only; send commands to an engine")
		case connect.CodeResourceExhausted:
			err = refusal.TooLarge.New("a request may be at most %d bytes (2 MiB)", MaxRequestBytes)
		default:
			gate.Refused(ctx, transport.Code().String())
			return transport
		}
	}
	refused := gate.Explain(ctx, g.logger, spec.Procedure, err)
	if refused == nil {
		return connect.NewError(connect.CodeInternal, gate.InternalFault)
	}
	explained := connect.NewError(codes[refused.Reason.Class], refused.Error())
	if detail, err := connectproto.NewErrorDetail(&v1.Refusal{Reason: refused.Reason.Word, Problems: refusal.Show(refused.Problems)}); err == nil {
		explained = explained.WithDetail(detail)
	}
	return explained
}
