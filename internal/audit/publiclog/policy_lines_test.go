package publiclog

import (
	"crypto/ed25519"
	"fmt"
	"strings"
	"testing"

	"filippo.io/torchwood"
)

func TestAPolicyIsReadAsItsAuthorMeantOrRefused(t *testing.T) {
	t.Parallel()
	witness := func(name, host string) string {
		signer, err := torchwood.NewCosignatureSigner(host, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf("witness %s %s\n", name, signer.Verifier())
	}
	both := witness("north", "north.example.org") + witness("south", "south.example.org")
	for _, rest := range []string{"\u00a0\nquorum north", "\r\r\nquorum north", "# Ours\rquorum north\r"} {
		if policy, err := ParsePolicy(both + rest); err != nil || len(policy.Witnesses) != 2 {
			t.Errorf("%q: got %v, %v", rest, policy, err)
		}
	}
	for rest, want := range map[string]string{
		"quorum north south":                                 "line 3: a quorum is one",
		"group g 2 north north south\nquorum g":              "line 3: the group names a member twice",
		witness("east", "north.example.org") + "quorum east": "the same key",
	} {
		if _, err := ParsePolicy(both + rest); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", rest, err, want)
		}
	}
}
