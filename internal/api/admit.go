package api

import (
	"context"
	"net/http"
	"path"

	"connectrpc.com/connect/v2"

	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
)

// classOf returns the class whose limit a procedure counts against.
func classOf(spec connect.Spec) gate.Class {
	switch spec.Procedure {
	case rpc.FeedServiceWatchProcedure:
		return gate.Watch
	case rpc.AuditServiceAuditLogProcedure, rpc.AuditServiceExportLogProcedure, rpc.AuditServiceWhatIfProcedure, rpc.AuditServiceStartAuditSampleProcedure,
		rpc.ReportServiceGetStatisticsProcedure, rpc.ReportServiceRankSubjectsProcedure, rpc.ReportServiceExportTableProcedure:
		return gate.Report
	}
	if spec.StreamType != connect.StreamTypeUnary {
		return gate.Transfer
	}
	return gate.Call
}

// admit lets in a request that carries a bearer token.
func (g guard) admit(ctx context.Context, header identity.Header, class gate.Class) (context.Context, error) {
	return gate.Enter(ctx, class, func(ctx context.Context) (access.Caller, error) { return g.identity.Bearer(ctx, header) })
}

// serveAdmitted serves an RPC within the gate's limits. An RPC of a class with a small limit
// counts as an ordinary call until its request has arrived, so that slow senders cannot use up
// that limit.
func (g guard) serveAdmitted(ctx context.Context, spec connect.Spec, stream connect.ServerStream, next connect.ServerFunc) error {
	class, first := classOf(spec), gate.Call
	if spec.StreamType == connect.StreamTypeClient {
		first = class
	}
	call, _ := connect.CallInfoForServerContext(ctx)
	ctx, err := g.admit(ctx, call.RequestHeader(), first)
	if err != nil {
		return err
	}
	if class != first {
		caller, _ := identity.CallerOf(ctx) // admit has just set it
		stream = promoted{stream, func() error { return gate.Admit(ctx, class, caller.Sender()) }}
	}
	if class == gate.Call || class == gate.Watch { // a watch checks its caller before each page
		return next(ctx, spec, stream)
	}
	return gate.Follow(ctx, g.identity, access.Row(access.RPC, methodOf(spec)), func(ctx context.Context) error {
		return next(ctx, spec, followed{stream, ctx})
	})
}

func methodOf(spec connect.Spec) string { return path.Base(spec.Procedure) }

// followed is a stream that sends nothing more once its context has ended.
type followed struct {
	connect.ServerStream
	ctx context.Context
}

func (f followed) Send(message any) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	return f.ServerStream.Send(message)
}

// promoted is a stream with a single request. Once that is received, the RPC moves from the class
// of ordinary calls to its own.
type promoted struct {
	connect.ServerStream
	admit func() error
}

func (p promoted) Receive(message any) error {
	if err := p.ServerStream.Receive(message); err != nil {
		return err
	}
	return p.admit()
}

func (m materials) withBearer(next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, err := m.guard.admit(r.Context(), r.Header, gate.Transfer)
		if err != nil {
			return err
		}
		return m.follow(w, r.WithContext(ctx), next)
	}
}

func (m materials) follow(w http.ResponseWriter, r *http.Request, next route) error {
	return gate.Follow(r.Context(), m.Identity, access.Row(access.Route, r.Pattern), func(ctx context.Context) error { return next(w, r.WithContext(ctx)) })
}

// getDownload counts a download against whoever made its link.
func (m materials) getDownload(w http.ResponseWriter, r *http.Request) error {
	var uri string
	ctx, err := gate.Enter(r.Context(), gate.Transfer, func(ctx context.Context) (maker access.Caller, err error) {
		maker, uri, err = m.RedeemDownload(ctx, r.PathValue("ticket"))
		return maker, err
	})
	if err != nil {
		return err
	}
	return m.follow(w, r.WithContext(ctx), func(w http.ResponseWriter, r *http.Request) error { return m.serveMaterial(w, r, uri) })
}
