package api

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"

	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
)

// classOf returns the room that a procedure needs.
func classOf(spec connect.Spec) gate.Class {
	switch spec.Procedure {
	case rpc.FeedServiceWatchProcedure:
		return gate.Watch
	case rpc.AuditServiceAuditLogProcedure, rpc.AuditServiceWhatIfProcedure, rpc.AuditServiceStartAuditSampleProcedure,
		rpc.ReportServiceGetStatisticsProcedure, rpc.ReportServiceRankSubjectsProcedure, rpc.ReportServiceExportTableProcedure:
		return gate.Report
	}
	if spec.StreamType != connect.StreamTypeUnary {
		return gate.Transfer
	}
	return gate.Call
}

// admit authenticates a request, and finds it room in a class.
func (g guard) admit(ctx context.Context, header identity.Header, class gate.Class) (identity.Caller, error) {
	if err := gate.Admit(ctx, gate.Arrival, ""); err != nil {
		return identity.Caller{}, err
	}
	caller, err := g.identity.Bearer(ctx, header)
	if err != nil {
		return caller, err
	}
	return caller, gate.Admit(ctx, class, caller.Sender())
}

// serveAdmitted serves an RPC within the limits. One that needs scarce room is an
// ordinary call until its request has arrived, so a slow sender holds none of it.
func (g guard) serveAdmitted(ctx context.Context, spec connect.Spec, stream connect.ServerStream, next connect.ServerFunc) error {
	class, first := classOf(spec), gate.Call
	if spec.StreamType == connect.StreamTypeClient {
		first = class
	}
	call, _ := connect.CallInfoForServerContext(ctx)
	caller, err := g.admit(ctx, call.RequestHeader(), first)
	if err != nil {
		return err
	}
	if class != first {
		stream = promoted{stream, func() error { return gate.Admit(ctx, class, caller.Sender()) }}
	}
	return next(identity.WithCaller(ctx, caller), spec, stream)
}

// promoted is a stream of one request, which is admitted once it is received.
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
		caller, err := m.guard.admit(r.Context(), r.Header, gate.Transfer)
		if err != nil {
			return err
		}
		return next(w, r.WithContext(identity.WithCaller(r.Context(), caller)))
	}
}

// getDownload counts a download against whoever made its link.
func (m materials) getDownload(w http.ResponseWriter, r *http.Request) error {
	if err := gate.Admit(r.Context(), gate.Arrival, ""); err != nil {
		return err
	}
	caller, uri, err := m.RedeemDownload(r.Context(), r.PathValue("ticket"))
	if err != nil {
		return err
	}
	if err := gate.Admit(r.Context(), gate.Transfer, caller.Sender()); err != nil {
		return err
	}
	return m.serveMaterial(w, r.WithContext(identity.WithCaller(r.Context(), caller)), uri)
}
