package web

import (
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/identity"
)

type tokensView struct {
	// Secret is that of a token made by this request.
	Secret, Label     string
	Endpoint, Current string
	Tokens            []*v1.TokenInfo
}

// IsSession reports whether a token is that of a browser whose link has been used.
func (tokensView) IsSession(token *v1.TokenInfo) bool {
	return token.Browser && token.Label == identity.SessionLabel
}

func (s *site) tokens(w http.ResponseWriter, r *http.Request) error {
	return s.showTokens(w, r, tokensView{}, nil)
}

func (s *site) showTokens(w http.ResponseWriter, r *http.Request, view tokensView, failure error) error {
	caller, err := identity.CallerOf(r.Context())
	if err != nil {
		return err
	}
	listed, err := s.read.ListTokens(r.Context(), new(v1.ListTokensRequest))
	if err != nil {
		return err
	}
	view.Endpoint, view.Current = s.read.PublicURL+"/mcp", caller.TokenID
	view.Tokens = slices.DeleteFunc(listed.Tokens, func(token *v1.TokenInfo) bool {
		return token.RevokedAt != nil || (token.ExpiresAt != nil && !s.read.Now().Before(token.ExpiresAt.AsTime()))
	})
	slices.Reverse(view.Tokens)
	return s.showForm(w, r, page{Template: "tokens", Title: "Agent tokens", Tab: "tokens", Body: view}, failure)
}

func (s *site) createToken(w http.ResponseWriter, r *http.Request) error {
	request := &v1.CreateTokenRequest{Label: r.PostFormValue("label"), ReviewOnly: true}
	if text := r.PostFormValue("life"); text != "" {
		life, err := time.ParseDuration(text)
		if err != nil {
			return refusal.InvalidRequest.New("choose one of the lifetimes on the page")
		}
		request.ExpiresIn = durationpb.New(life)
	}
	created, err := s.write.CreateToken(r.Context(), request)
	if err != nil {
		return s.showTokens(w, r, tokensView{Label: request.Label}, err)
	}
	return s.showTokens(w, r, tokensView{Secret: created.Token}, nil)
}

func (s *site) revokeToken(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.write.RevokeToken(r.Context(), &v1.RevokeTokenRequest{TokenId: r.PostFormValue("token")}); err != nil {
		return s.showTokens(w, r, tokensView{}, err)
	}
	return redirect(w, r, "/reviews/tokens?done=revoked")
}
