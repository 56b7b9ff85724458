// Package servertest runs a real engine on loopback for a test, with a clock
// that the test moves.
package servertest

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/server"
	"github.com/assize/assize/internal/signing"
)

// Clock stands still until it is moved.
type Clock struct {
	elapsed atomic.Int64
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	return time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

// Advance moves the clock.
func (c *Clock) Advance(by time.Duration) { c.elapsed.Add(int64(by)) }

// Engine is a running engine. Its methods fail the test on any error.
type Engine struct {
	*server.Server
	Options server.Options
	Clock   *Clock
	Admin   *Client

	tb testing.TB
}

// Start starts an engine on an empty directory, after configure has changed its options.
func Start(tb testing.TB, configure ...func(*server.Options)) *Engine {
	tb.Helper()
	e := &Engine{Clock: new(Clock), tb: tb}
	e.Options = server.Options{DataDir: tb.TempDir(), Listen: "127.0.0.1:0", Now: e.Clock.Now, Logger: slog.New(slog.NewTextHandler(tb.Output(), nil))}
	for _, change := range configure {
		change(&e.Options)
	}
	e.Server = Must(server.Start(tb.Context(), e.Options))(tb)
	tb.Cleanup(e.Stop)
	e.Admin = e.Client(strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(e.Options.DataDir, server.AdminTokenFile)))(tb))))
	return e
}

// Beside starts another engine on the log of one that has an external NATS server, with the same clock.
func (e *Engine) Beside() *Engine {
	e.tb.Helper()
	other := &Engine{Options: e.Options, Clock: e.Clock, tb: e.tb}
	other.Options.DataDir, other.Options.KeyFile = e.tb.TempDir(), filepath.Join(e.Options.DataDir, signing.KeyFile)
	other.Restart()
	e.tb.Cleanup(other.Stop)
	other.Admin = other.Client(e.Admin.Token)
	return other
}

// Stop stops the engine.
func (e *Engine) Stop() {
	if err := e.Close(); err != nil {
		e.tb.Errorf("close the engine: %v", err)
	}
}

// Restart starts a stopped engine again. Its clients follow it to its new address.
func (e *Engine) Restart() {
	e.tb.Helper()
	e.Server = Must(server.Start(e.tb.Context(), e.Options))(e.tb)
}

// Client calls the API with one token.
type Client struct {
	rpc.DirectoryServiceClient
	rpc.ProtocolServiceClient
	rpc.ProcessServiceClient
	rpc.ReviewServiceClient
	rpc.AuditServiceClient
	rpc.ContractServiceClient
	rpc.FeedServiceClient
	rpc.WebhookServiceClient
	rpc.ReportServiceClient
	rpc.MaterialServiceClient
	rpc.MailServiceClient
	// ID is set for a client made by User.
	ID    string
	Token string
}

type transport struct {
	url   func() string
	token string
	// actAs names the user for whom a delegate calls, or is "".
	actAs string
}

func (t transport) Do(request *http.Request) (*http.Response, error) {
	request.URL.Host = strings.TrimPrefix(t.url(), "http://")
	request.Host = request.URL.Host
	request.Header.Set("Authorization", "Bearer "+t.token)
	if t.actAs != "" {
		request.Header.Set(identity.ActAsHeader, t.actAs)
	}
	return http.DefaultClient.Do(request)
}

// NewClient returns a client of whichever server url names at each call.
func NewClient(url func() string, token string, options ...connecthttp.Option) *Client {
	return newClient(transport{url: url, token: token}, options...)
}

// ActingAs returns a client with which a delegate calls for a user.
func (e *Engine) ActingAs(delegate *Client, user string) *Client {
	return newClient(transport{func() string { return e.URL() }, delegate.Token, user})
}

func newClient(via transport, options ...connecthttp.Option) *Client {
	options = append([]connecthttp.Option{connecthttp.WithReadMaxBytes(0)}, options...) // a reply has no size limit
	c := connect.NewClient(connecthttp.NewTransport(via, via.url(), options...))
	return &Client{
		ContractServiceClient: rpc.NewContractServiceClient(c), FeedServiceClient: rpc.NewFeedServiceClient(c),
		AuditServiceClient: rpc.NewAuditServiceClient(c), ReportServiceClient: rpc.NewReportServiceClient(c),
		DirectoryServiceClient: rpc.NewDirectoryServiceClient(c), ProtocolServiceClient: rpc.NewProtocolServiceClient(c),
		ProcessServiceClient: rpc.NewProcessServiceClient(c), ReviewServiceClient: rpc.NewReviewServiceClient(c),
		MaterialServiceClient: rpc.NewMaterialServiceClient(c), WebhookServiceClient: rpc.NewWebhookServiceClient(c),
		MailServiceClient: rpc.NewMailServiceClient(c), Token: via.token,
	}
}

// Actor returns the client's user and token, as a commit names them.
func (c *Client) Actor(tb testing.TB) *ev.Actor {
	tb.Helper()
	caller := Must(c.GetCaller(tb.Context(), new(v1.GetCallerRequest)))(tb)
	return &ev.Actor{UserId: caller.User.Id, TokenId: caller.TokenInfo.Id}
}

// Client returns a client with the token.
func (e *Engine) Client(token string) *Client {
	return NewClient(func() string { return e.URL() }, token)
}

// User creates a user, a reviewer unless roles are named, and returns their client.
func (e *Engine) User(name string, roles ...string) *Client {
	e.tb.Helper()
	return e.clientOf(Must(e.Admin.CreateUser(e.tb.Context(), &v1.CreateUserRequest{DisplayName: name, Roles: roles}))(e.tb).User.Id)
}

func (e *Engine) clientOf(id string) *Client {
	e.tb.Helper()
	client := e.Client(Must(e.Admin.CreateToken(e.tb.Context(), &v1.CreateTokenRequest{UserId: id}))(e.tb).Token)
	client.ID = id
	return client
}

// Reviewers creates reviewers named "Reviewer 1", "Reviewer 2" and so on.
func (e *Engine) Reviewers(count int) []*Client {
	e.tb.Helper()
	list := make([]*Client, count)
	for i := range list {
		list[i] = e.User(fmt.Sprint("Reviewer ", i+1))
	}
	return list
}

// Campaign creates a campaign and returns its id.
func (e *Engine) Campaign(reviewers ...*Client) string {
	e.tb.Helper()
	request := &v1.CreateCampaignRequest{Name: "Spring"}
	for _, reviewer := range reviewers {
		request.ReviewerUserIds = append(request.ReviewerUserIds, reviewer.ID)
	}
	return Must(e.Admin.CreateCampaign(e.tb.Context(), request))(e.tb).Campaign.Id
}

// Publish publishes a protocol as the admin and returns its id.
func (e *Engine) Publish(source string) string {
	e.tb.Helper()
	return Must(e.Admin.PublishProtocol(e.tb.Context(), &v1.PublishProtocolRequest{Slug: "test", Source: source, MoveSlug: true}))(e.tb).Protocol.Id
}

// Begin starts a process as the admin and returns its id. A subject without a
// title is called by its id, and one without a submitter has none.
func (e *Engine) Begin(protocolID string, subject *v1.Subject) string {
	e.tb.Helper()
	if subject.NoSubmitter = subject.SubmitterUserId == ""; subject.Title == "" {
		subject.Title = subject.Id
	}
	return Must(e.Admin.StartProcess(e.tb.Context(), &v1.StartProcessRequest{ProtocolId: protocolID, Subject: subject}))(e.tb).Process.Id
}

// Claim claims a seat.
func (e *Engine) Claim(reviewer *Client, processID, nodeID string) *v1.ClaimReviewResponse {
	e.tb.Helper()
	return Must(reviewer.ClaimReview(e.tb.Context(), &v1.ClaimReviewRequest{ProcessId: processID, NodeId: nodeID}))(e.tb)
}

// Review claims a seat and submits a response with a rationale.
func (e *Engine) Review(reviewer *Client, processID, nodeID, responseJSON string) *v1.SubmitReviewResponse {
	e.tb.Helper()
	return Must(reviewer.SubmitReview(e.tb.Context(), &v1.SubmitReviewRequest{
		ProcessId: processID, AssignmentId: e.Claim(reviewer, processID, nodeID).Assignment.Id,
		ResponseJson: responseJSON, RationaleMd: "Checked against the source.",
	}))(e.tb)
}

// Process returns a process as the admin sees it.
func (e *Engine) Process(id string) *v1.Process {
	e.tb.Helper()
	return Must(e.Admin.GetProcess(e.tb.Context(), &v1.GetProcessRequest{ProcessId: id}))(e.tb).Process
}

// Commits returns the commits of a process, in order.
func (e *Engine) Commits(processID string) []*ev.Commit {
	e.tb.Helper()
	return Must(e.Admin.ListProcessEvents(e.tb.Context(), &v1.ListProcessEventsRequest{ProcessId: processID, PageSize: 1000}))(e.tb).Commits
}

// SetRoles gives a user exactly these roles.
func (e *Engine) SetRoles(user *Client, roles ...string) {
	e.tb.Helper()
	held := Must(e.Admin.GetUser(e.tb.Context(), &v1.GetUserRequest{UserId: user.ID}))(e.tb).User.Roles
	lost := slices.DeleteFunc(held, func(role string) bool { return slices.Contains(roles, role) })
	Must(e.Admin.UpdateUser(e.tb.Context(), &v1.UpdateUserRequest{UserId: user.ID, AddRoles: roles, RemoveRoles: lost}))(e.tb)
}

// Decline claims a seat and gives it back.
func (e *Engine) Decline(reviewer *Client, processID, nodeID string) {
	e.tb.Helper()
	request := &v1.DeclineReviewRequest{ProcessId: processID, AssignmentId: e.Claim(reviewer, processID, nodeID).Assignment.Id}
	Must(reviewer.DeclineReview(e.tb.Context(), request))(e.tb)
}

// KeepLog returns an option that copies an engine's log to a file, and a function that reads that file.
func KeepLog(tb testing.TB) (keep func(*server.Options), logged func() string) {
	file := Must(os.Create(filepath.Join(tb.TempDir(), "log")))(tb)
	tb.Cleanup(func() { _ = file.Close() })
	keep = func(o *server.Options) {
		o.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(file, tb.Output()), nil))
	}
	return keep, func() string { return string(Must(os.ReadFile(file.Name()))(tb)) }
}

// PanicIn makes an engine's clock panic, once, when a function whose name holds
// the text asks it for the time, directly or not. It reports whether that has happened.
func PanicIn(options *server.Options, function string) (happened func() bool) {
	var done atomic.Bool
	now := options.Now
	options.Now = func() time.Time {
		if !done.Load() && strings.Contains(string(debug.Stack()), function) && done.CompareAndSwap(false, true) {
			panic("a fault in " + function)
		}
		return now()
	}
	return done.Load
}
