package mcp

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/store"
)

func TestAFaultIsLoggedAndNeitherEndsTheEngineNorReachesTheCaller(t *testing.T) {
	var log bytes.Buffer
	server := door{logger: slog.New(slog.NewTextHandler(&log, nil))}.server()
	faults := map[string]sdk.ToolHandler{
		"panics": func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) { panic("cause: panics") },
		"fails": func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			if _, bounded := ctx.Deadline(); !bounded {
				t.Error("the call has no deadline")
			}
			return nil, errors.New("cause: fails")
		},
	}
	for name, fault := range faults {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: schema{Type: "object"}}, fault)
	}
	near, far := sdk.NewInMemoryTransports()
	if _, err := server.Connect(t.Context(), far, nil); err != nil {
		t.Fatal(err)
	}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), near, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for name := range faults {
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: name})
		if err != nil || !result.IsError || result.Content[0].(*sdk.TextContent).Text != gate.InternalFault || !strings.Contains(log.String(), "cause: "+name) {
			t.Errorf("a tool that %s gave %v, %v, and logged %s", name, result, err, &log)
		}
	}
}

// A client that is told 401 forgets its token or starts to sign in, so an outage must not look like one.
func TestAnOutageIsNotABadToken(t *testing.T) {
	logger := slog.New(slog.DiscardHandler)
	st, err := store.Open(t.Context(), store.Options{Dir: t.TempDir(), Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	people, err := identity.Open(t.Context(), st, repository.New(st.Log(), time.Now), time.Now)
	if err := errors.Join(err, st.Close()); err != nil {
		t.Fatal(err)
	}
	mux, reply := http.NewServeMux(), httptest.NewRecorder()
	Mount(mux, &query.Service{Identity: people}, nil, logger)
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
	request.Header.Set("Authorization", "Bearer assize-"+identity.NewID(events.TokenID, time.Now())+"-secret")
	server := &http.Server{Handler: mux}
	gate.New(gate.Defaults(), logger).Guard(server)
	if server.Handler.ServeHTTP(reply, request); reply.Code != http.StatusServiceUnavailable {
		t.Errorf("got %d: %s", reply.Code, reply.Body)
	}
}

func TestEveryArgumentIsDescribed(t *testing.T) {
	for _, tool := range (door{}).tools() {
		for name, parameter := range tool.describe().InputSchema.(schema).Properties {
			if parameter.Type == "" || parameter.Description == "" {
				t.Errorf("%s does not describe %s", tool.name, name)
			}
		}
	}
}
