package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	connectv1 "connectrpc.com/connect"
	"connectrpc.com/grpchealth"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/gate"
)

const (
	// maxHealthBytes and healthReadTimeout bound a health request, which holds only a service's name.
	// A check counts against no limit, so that a busy server is not taken for a broken one.
	maxHealthBytes    = 1 << 10
	healthReadTimeout = 3 * time.Second
	// healthInterval is how often a watch of health checks again.
	healthInterval = time.Second
)

// Health is what gRPC's health service asks of a server.
type Health struct {
	// Check returns nil while the server is ready.
	Check func(context.Context) error
	// Closing ends when the server takes no more requests, and ends the watches of its health.
	Closing context.Context
}

// healthChecker gives the server's health as that of each of its services.
type healthChecker struct {
	server   Health
	services []string
}

func (h healthChecker) mount(mux *http.ServeMux) {
	pattern, handler := grpchealth.NewHandler(h, connectv1.WithReadMaxBytes(maxHealthBytes))
	gate.Handle(mux, pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(healthReadTimeout)) // fails if the client has gone
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(h.server.Closing, cancel)()
		handler.ServeHTTP(w, r.WithContext(ctx))
	}))
}

func (h healthChecker) Check(ctx context.Context, request *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	if request.Service != "" && !slices.Contains(h.services, request.Service) {
		return nil, connectv1.NewError(connectv1.CodeNotFound, errors.New("this server has no such service; leave the name empty to check the whole server"))
	}
	response := &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}
	if h.server.Check(ctx) == nil {
		response.Status = grpchealth.StatusServing
	}
	return response, nil
}

// Watch has the library check at each interval. It sends only a status that has changed.
func (h healthChecker) Watch(ctx context.Context, _ *grpchealth.CheckRequest, checkAgain func()) (stop func(), err error) {
	if err := gate.Admit(ctx, gate.Anonymous, ""); err != nil {
		gate.Refused(ctx, refusal.Overloaded.Word)
		return nil, connectv1.NewError(connectv1.CodeResourceExhausted, err)
	}
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for ticks := time.Tick(healthInterval); ; checkAgain() {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	}()
	return stop, nil
}
