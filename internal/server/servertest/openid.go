package servertest

import (
	"encoding/json"
	"net"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/assize/assize/internal/identity/sso"
	"github.com/assize/assize/internal/server"
)

// An OpenID is a provider on loopback. It signs in whoever was queued, without asking.
type OpenID struct{ *mockoidc.MockOIDC }

// StartOpenID starts a provider.
func StartOpenID(tb testing.TB) OpenID {
	provider := Must(mockoidc.NewServer(nil))(tb)
	Must(0, provider.Start(Must(net.Listen("tcp", "127.0.0.1:0"))(tb), nil))(tb)
	tb.Cleanup(func() { _ = provider.Server.Close() })
	return OpenID{provider}
}

// Use makes an engine offer the provider.
func (o OpenID) Use(options *server.Options) {
	options.SingleSignOn = &sso.Options{Issuer: o.Issuer(), ClientID: o.ClientID, ClientSecret: o.ClientSecret}
}

// Next queues a person with a verified address. change may alter the claims of their ID token.
func (o OpenID) Next(subject, address string, change ...func(jwt.MapClaims)) {
	o.QueueUser(account{&mockoidc.MockUser{Subject: subject, Email: address, EmailVerified: true}, change})
}

type account struct {
	*mockoidc.MockUser
	change []func(jwt.MapClaims)
}

func (a account) Claims(_ []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	claims := jwt.MapClaims{
		"iss": base.Issuer, "aud": base.Audience, "sub": a.Subject, "nonce": base.Nonce, "email": a.Email, "email_verified": true,
		"exp": new(Clock).Now().AddDate(1, 0, 0).Unix(),
	}
	for _, change := range a.change {
		change(claims)
	}
	return claims, nil
}

func (a account) Userinfo([]string) ([]byte, error) {
	return json.Marshal(jwt.MapClaims{"sub": a.Subject, "email": a.Email, "email_verified": true})
}
