// Package sso is the engine's side of OpenID Connect: the code flow, with PKCE, state and nonce. It
// stores nothing, so a sign-in may begin at one engine and end at another.
package sso

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
)

const (
	// SecretVariable is the environment variable that holds the client's secret.
	SecretVariable = "ASSIZE_OIDC_CLIENT_SECRET"
	// CallbackPath is where the provider sends a browser back to.
	CallbackPath = "/reviews/sso/callback"

	// requestTimeout bounds each request to the provider.
	requestTimeout = 10 * time.Second
)

// Options name a provider, and the engine's client there.
type Options struct {
	Issuer, ClientID, ClientSecret string
}

// Check refuses options that are incomplete, or that would send the secret over a network in the clear.
func (o Options) Check() error {
	issuer, err := url.Parse(o.Issuer)
	switch {
	case o.Issuer == "" || o.ClientID == "":
		return errors.New("--oidc-issuer and --oidc-client-id go together")
	case err != nil || issuer.Host == "" || (issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname()))):
		return errors.New("--oidc-issuer must be an https URL, unless the provider is on this machine")
	case o.ClientSecret == "":
		return errors.New("single sign-on needs the client's secret in " + SecretVariable)
	}
	return nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

// A Provider signs people in. It is asked for its settings and keys at each sign-in, so the engine starts
// without it, and can say that it is down before sending anyone there.
type Provider struct {
	options  Options
	callback string
	client   *http.Client
	now      func() time.Time
	logger   *slog.Logger
}

// New returns a provider for the engine at publicURL. It makes no request.
func New(options Options, publicURL string, now func() time.Time, logger *slog.Logger) *Provider {
	return &Provider{options, publicURL + CallbackPath, &http.Client{Timeout: requestTimeout}, now, logger}
}

// An attempt is one sign-in by one browser. Its secrets derive from the browser's key, which only that browser has.
type attempt struct{ browserKey, id string }

func (a attempt) secret(purpose string) string {
	mac := hmac.New(sha256.New, []byte(a.browserKey))
	mac.Write([]byte(purpose + " " + a.id))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (a attempt) state() string { return a.id + "." + a.secret("state") }

func (p *Provider) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	provider, err := oidc.NewProvider(ctx, p.options.Issuer)
	if err != nil {
		return nil, nil, p.down("read its settings", err)
	}
	return provider, &oauth2.Config{
		ClientID: p.options.ClientID, ClientSecret: p.options.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: p.callback, Scopes: []string{oidc.ScopeOpenID, "email"},
	}, nil
}

func (p *Provider) down(what string, cause error) error {
	p.logger.Warn("could not use the OpenID provider", "step", what, "cause", fmt.Sprintf("%.300v", cause))
	return refusal.Unavailable.New("single sign-on is not working, because the provider could not be reached or gave an error; try again later, or use a sign-in link")
}

// Begin returns the address at the provider to which a browser is sent. With afresh, the provider is
// asked to have its user log in even if it knows them, so that they can choose another account.
func (p *Provider) Begin(ctx context.Context, browserKey string, afresh bool) (string, error) {
	_, config, err := p.discover(oidc.ClientContext(ctx, p.client))
	if err != nil {
		return "", err
	}
	a := attempt{browserKey, rand.Text()}
	parameters := []oauth2.AuthCodeOption{oidc.Nonce(a.secret("nonce")), oauth2.S256ChallengeOption(a.secret("verifier"))}
	if afresh {
		parameters = append(parameters, oauth2.SetAuthURLParam("prompt", "login"))
	}
	return config.AuthCodeURL(a.state(), parameters...), nil
}

func attemptOf(browserKey string, reply url.Values) attempt {
	id, _, _ := strings.Cut(reply.Get("state"), ".")
	return attempt{browserKey, id}
}

// TokenID returns the id of the one session that a reply from the provider can open.
func TokenID(browserKey string, reply url.Values) string {
	return events.TokenID.Derive(attemptOf(browserKey, reply).secret("session"))
}

// Finish checks what a browser has brought back from the provider, and returns what the provider says of its user.
func (p *Provider) Finish(ctx context.Context, browserKey string, reply url.Values) (identity.Vouch, error) {
	a := attemptOf(browserKey, reply)
	switch {
	case len(browserKey) < identity.MinBrowserKey || !hmac.Equal([]byte(reply.Get("state")), []byte(a.state())):
		return identity.Vouch{}, refusal.Unauthenticated.New("this sign-in did not begin in this browser, or began too long ago; start again")
	case reply.Get("error") == "access_denied":
		return identity.Vouch{}, refusal.Unauthenticated.New("the sign-in was cancelled, or the provider does not let you use this service")
	case reply.Has("error"):
		return identity.Vouch{}, p.down("authorize", errors.New(reply.Get("error")))
	}
	ctx = oidc.ClientContext(ctx, p.client)
	provider, config, err := p.discover(ctx)
	if err != nil {
		return identity.Vouch{}, err
	}
	tokens, err := config.Exchange(ctx, reply.Get("code"), oauth2.VerifierOption(a.secret("verifier")))
	if answer, answered := errors.AsType[*oauth2.RetrieveError](err); answered {
		if answer.ErrorCode == "invalid_grant" {
			return identity.Vouch{}, refusal.Unauthenticated.New("this sign-in has been used or has expired; start again")
		}
		err = fmt.Errorf("%s %s", answer.Response.Status, answer.ErrorCode) // the rest can repeat the secret
	}
	if err != nil {
		return identity.Vouch{}, p.down("exchange the code", err)
	}
	token, said, err := p.verify(ctx, provider, tokens, a)
	if err != nil {
		p.logger.Warn("refused an ID token", "cause", fmt.Sprintf("%.300v", err))
		return identity.Vouch{}, refusal.Unauthenticated.New("the provider's answer could not be trusted, so you are not signed in; if that happens again, tell the operator")
	}
	return identity.Vouch{
		Account: identity.Account{Issuer: p.options.Issuer, Subject: token.Subject}, TokenID: TokenID(browserKey, reply),
		VerifiedAddress: sync.OnceValues(func() (string, error) { return p.verifiedAddress(ctx, provider, tokens, token.Subject, said) }),
	}, nil
}

// claims are those of an ID token that the library does not check.
type claims struct {
	AuthorizedParty string `json:"azp"`
	Email           string `json:"email"`
	// EmailVerified is true, or from some providers "true".
	EmailVerified json.RawMessage `json:"email_verified"`
}

func (p *Provider) verify(ctx context.Context, provider *oidc.Provider, tokens *oauth2.Token, a attempt) (token *oidc.IDToken, said claims, err error) {
	raw, _ := tokens.Extra("id_token").(string) // the verifier refuses an empty one
	if token, err = provider.Verifier(&oidc.Config{ClientID: p.options.ClientID, Now: p.now}).Verify(ctx, raw); err == nil {
		err = token.Claims(&said)
	}
	switch {
	case err != nil:
	case token.Nonce != a.secret("nonce"):
		err = errors.New("its nonce is not that of this sign-in")
	case said.AuthorizedParty != "" && said.AuthorizedParty != p.options.ClientID:
		err = errors.New("it was issued to another client")
	case token.Subject == "":
		err = errors.New("it has no subject")
	}
	return token, said, err
}

// verifiedAddress takes the address from the ID token or, as the standard allows, from the provider's user info.
func (p *Provider) verifiedAddress(ctx context.Context, provider *oidc.Provider, tokens *oauth2.Token, subject string, said claims) (string, error) {
	address, verified := said.Email, strings.Trim(string(said.EmailVerified), `"`) == "true"
	if (address == "" || said.EmailVerified == nil) && provider.UserInfoEndpoint() != "" {
		info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
		if err != nil || info.Subject != subject {
			// The library's error can quote the reply, with the person's details.
			return "", p.down("read the user info", errors.New("no reply, an error, or another subject's"))
		}
		address, verified = info.Email, info.EmailVerified
	}
	if address == "" || !verified {
		return "", refusal.WrongRole.New("your provider gave no verified email address, so the engine cannot tell who you are")
	}
	return address, nil
}
