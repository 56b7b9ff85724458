package mcp_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/assize/assize/internal/server/servertest"
)

// The requests are those of an older client behind a proxy: the public Host, no
// session and no handshake. The token has no expiry.
func TestEachRequestStandsAloneAndIsAuthenticatedAndBounded(t *testing.T) {
	e := Start(t)
	id, token := begin(e), e.User("ana").Token
	const pick = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pick_review"}}`
	for name, c := range map[string]struct {
		token, origin, body string
		status              int
		mention             string
	}{
		"good":         {token, "", pick, http.StatusOK, id},
		"no token":     {"", "", pick, http.StatusUnauthorized, "unauthenticated: "},
		"bad token":    {token + "x", "", pick, http.StatusUnauthorized, "unauthenticated: "},
		"other origin": {token, "https://elsewhere.example", pick, http.StatusForbidden, "cross-origin"},
		"too large":    {token, "", pick + strings.Repeat(" ", 2<<20), http.StatusRequestEntityTooLarge, "too_large: "},
		"batch":        {token, "", " [" + pick + "]", http.StatusBadRequest, "not a batch"},
	} {
		t.Run(name, func(t *testing.T) {
			request := Must(http.NewRequestWithContext(t.Context(), http.MethodPost, e.URL()+"/mcp", strings.NewReader(c.body)))(t)
			request.Host = "reviews.example.org"
			request.Header = http.Header{
				"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
				"Authorization": {"Bearer " + c.token}, "Origin": {c.origin}, "Mcp-Protocol-Version": {"2025-03-26"},
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			holds(t, string(Must(io.ReadAll(response.Body))(t)), c.mention)
			challenged := response.Header.Get("WWW-Authenticate") != ""
			if response.StatusCode != c.status || challenged != (c.status == http.StatusUnauthorized) || response.Header.Get("Mcp-Session-Id") != "" {
				t.Errorf("got %s with %v", response.Status, response.Header)
			}
		})
	}
}
