// Package mcp is the agents' door. It serves a reviewer's use cases as Model
// Context Protocol tools, and materials as resources. It keeps no session, so
// any engine can answer any request.
package mcp

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/query"
)

// maxRequestBytes is enough for the largest draft, escaped as JSON.
const maxRequestBytes = 2 << 20

//go:embed instructions.md
var instructions string

type door struct {
	read   *query.Service
	write  *command.Service
	logger *slog.Logger
}

// Mount serves MCP over streamable HTTP at /mcp.
func Mount(mux *http.ServeMux, read *query.Service, write *command.Service, logger *slog.Logger) {
	d := door{read, write, logger}
	server := d.server()
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true, PropagateRequestCancellation: true,
		// The SDK's protection would refuse a reverse proxy on loopback that passes on the public
		// Host. It is not needed against DNS rebinding, because such a page has no token.
		DisableLocalhostProtection: true,
	})
	gate.Handle(mux, "/mcp", http.NewCrossOriginProtection().Handler(d.authenticate(bounded(handler))))
}

func (d door) server() *sdk.Server {
	about := &sdk.Implementation{Name: "assize", Title: "Assize", Version: "v1"}
	server := sdk.NewServer(about, &sdk.ServerOptions{
		Instructions: instructions,
		// The lists never change, so a client has nothing to listen for.
		Capabilities: &sdk.ServerCapabilities{Tools: new(sdk.ToolCapabilities), Resources: new(sdk.ResourceCapabilities)},
		// The default, public, would let a gateway hand one reviewer's material to anyone.
		SetCacheable: func(_ context.Context, _ sdk.Request, cache *sdk.Cacheable) { cache.CacheScope = "private" },
	})
	server.AddReceivingMiddleware(d.guard)
	for _, tool := range d.tools() {
		call := "mcp " + access.Row(access.Tool, tool.name).Name
		// The SDK's typed tools would round numbers to float64, so these tools parse the raw JSON arguments.
		server.AddTool(tool.describe(), func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			gate.Name(ctx, call)
			given, err := tool.read(request.Params.Arguments)
			if err != nil {
				return nil, err
			}
			return tool.call(ctx, given)
		})
	}
	server.AddResourceTemplate(materialTemplate, d.readResource)
	return server
}

// authenticate stands in for the SDK's middleware, which wants an expiry that
// a token need not have.
func (d door) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		ctx, err := gate.Enter(r.Context(), gate.Call, func(ctx context.Context) (access.Caller, error) { return d.read.Identity.Bearer(ctx, r.Header) })
		if err == nil {
			next.ServeHTTP(w, r.WithContext(ctx))
			return
		}
		status := http.StatusServiceUnavailable
		switch {
		case errors.Is(err, refusal.Unauthenticated):
			status = http.StatusUnauthorized
			w.Header().Set("WWW-Authenticate", `Bearer realm="assize"`)
		case errors.Is(err, refusal.Overloaded):
			status = http.StatusTooManyRequests
		case errors.Is(err, refusal.WrongRole):
			status = http.StatusForbidden
		case errors.Is(err, refusal.InvalidRequest), errors.Is(err, refusal.NotFound): // to MCP, a 404 means a lost session
			status = http.StatusBadRequest
		}
		message, _ := d.explain(r.Context(), "authenticate", err)
		http.Error(w, message, status)
	})
}

// bounded admits one message of limited size. A batch, which only an early
// version of MCP allows, could ask for thousands of materials at once.
func bounded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1))
		if err == nil {
			err = gate.HoldJSON(r.Context(), body)
		}
		switch {
		case errors.Is(err, refusal.TooLarge):
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		case errors.Is(err, refusal.Overloaded):
			gate.Refused(r.Context(), refusal.Overloaded.Word)
			http.Error(w, err.Error(), http.StatusTooManyRequests)
		case err != nil:
			http.Error(w, refusal.InvalidRequest.New("the request did not arrive whole; send it again").Error(), http.StatusBadRequest)
		case len(body) > maxRequestBytes:
			http.Error(w, refusal.TooLarge.New("a request may be at most %d bytes (2 MiB)", maxRequestBytes).Error(), http.StatusRequestEntityTooLarge)
		case bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")):
			http.Error(w, refusal.InvalidRequest.New("send one message in each request, not a batch").Error(), http.StatusBadRequest)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		}
	})
}

// guard gives a call its deadline, and converts its error or panic to a response. The SDK runs
// each call on a goroutine of its own, where a panic would end the engine.
func (d door) guard(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		ctx, cancel := context.WithTimeout(ctx, gate.CallTimeout)
		defer cancel()
		defer func() {
			cause := recover()
			if cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
			_, fromSDK := errors.AsType[*jsonrpc.Error](err)
			if cause != nil || (err != nil && !fromSDK && (method == "tools/call" || method == "resources/read")) {
				result, err = d.failure(ctx, method, request, err)
			}
		}()
		return next(ctx, method, request)
	}
}

// failure reports a tool's failure as a result and not as a protocol error, because clients show
// results to the model but may hide protocol errors from it.
func (d door) failure(ctx context.Context, method string, request sdk.Request, err error) (sdk.Result, error) {
	if call, ok := request.(*sdk.CallToolRequest); ok {
		message, _ := d.explain(ctx, call.Params.Name, err)
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: message}}}, nil
	}
	message, callersFault := d.explain(ctx, method, err)
	if callersFault {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: message}
	}
	return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: message}
}

// explain returns what the caller is told of a failure, and whether the request
// was its cause.
func (d door) explain(ctx context.Context, call string, err error) (message string, callersFault bool) {
	refused := gate.Explain(ctx, d.logger, call, err)
	if refused == nil {
		return gate.InternalFault, false
	}
	return refusalText(refused), refused.Reason.Class != refusal.Broken && refused.Reason.Class != refusal.TryAgain
}
