package remote

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/server"
)

const (
	dialTimeout   = 10 * time.Second
	answerTimeout = 16 * time.Minute // above the engine's own bound on a call that reads every process
)

// Client is the API of one engine, called with one token.
type Client struct {
	Directory assizev1connect.DirectoryServiceClient
	Protocols assizev1connect.ProtocolServiceClient
	Processes assizev1connect.ProcessServiceClient
	Reviews   assizev1connect.ReviewServiceClient
	Contracts assizev1connect.ContractServiceClient
	Feed      assizev1connect.FeedServiceClient
	Webhooks  assizev1connect.WebhookServiceClient
	Audit     assizev1connect.AuditServiceClient
	Reports   assizev1connect.ReportServiceClient
	Materials assizev1connect.MaterialServiceClient
	Mail      assizev1connect.MailServiceClient
}

// NewClient returns a client for target. It makes no request.
func NewClient(target Target) *Client {
	// A reply has no size limit, because it grows with the answers and the members that it holds.
	client := connect.NewClient(connecthttp.NewTransport(caller{target, newHTTPClient(target)}, target.URL, connecthttp.WithReadMaxBytes(0)))
	return &Client{
		Contracts: assizev1connect.NewContractServiceClient(client),
		Feed:      assizev1connect.NewFeedServiceClient(client),
		Webhooks:  assizev1connect.NewWebhookServiceClient(client),
		Audit:     assizev1connect.NewAuditServiceClient(client),
		Reports:   assizev1connect.NewReportServiceClient(client),
		Directory: assizev1connect.NewDirectoryServiceClient(client),
		Protocols: assizev1connect.NewProtocolServiceClient(client),
		Processes: assizev1connect.NewProcessServiceClient(client),
		Reviews:   assizev1connect.NewReviewServiceClient(client),
		Materials: assizev1connect.NewMaterialServiceClient(client),
		Mail:      assizev1connect.NewMailServiceClient(client),
	}
}

// newHTTPClient follows no redirect, so a token goes to the named server and no further.
func newHTTPClient(target Target) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSClientConfig:       target.tlsConfig(),
			TLSHandshakeTimeout:   dialTimeout,
			ResponseHeaderTimeout: answerTimeout,
		},
	}
}

type caller struct {
	target Target
	http   *http.Client
}

func (c caller) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+c.target.Token)
	if c.target.ActAs != "" {
		request.Header.Set(identity.ActAsHeader, c.target.ActAs)
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok && request.Context().Err() == nil {
		return nil, &NoAnswerError{target: c.target, cause: failed.Err}
	}
	return response, err
}

// NoAnswerError is a request that got no HTTP response. It does not unwrap,
// because Connect replaces any error that wraps io.EOF with one of its own.
type NoAnswerError struct {
	target Target
	cause  error
}

func (e *NoAnswerError) Error() string {
	if dial := e.dialError(); dial != nil {
		return fmt.Sprintf("cannot reach an engine at %s: %v", e.target.URL, dial.Err)
	}
	return fmt.Sprintf("no answer from %s: %v", e.target.URL, e.cause)
}

// Advice says what to do about it.
func (e *NoAnswerError) Advice() string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](e.cause)
	switch {
	case untrusted:
		return fmt.Sprintf("Nothing was sent. If the engine has a certificate of its own, get its %s and name it with --ca or ASSIZE_CA.", server.CertificateFile)
	case e.dialError() == nil:
		return "The command may have been carried out all the same. Look before you repeat it."
	case e.target.Data != "":
		return fmt.Sprintf("That address is from %s/%s. Start the engine again with `engine serve --data %[1]s`.", e.target.Data, server.URLFile)
	}
	return "Start one with `engine serve`, or name another with --server or ASSIZE_SERVER."
}

func (e *NoAnswerError) dialError() *net.OpError {
	if failed, ok := errors.AsType[*net.OpError](e.cause); ok && failed.Op == "dial" {
		return failed
	}
	return nil
}
