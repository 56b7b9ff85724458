package identity_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/assize/assize/internal/identity"
)

func TestASuppliedSecretMustBeWellFormedAndLookRandom(t *testing.T) {
	t.Parallel()
	random := make([]byte, 32)
	for range 100 {
		_, _ = rand.Read(random) // never fails
		for _, secret := range []string{hex.EncodeToString(random), base64.StdEncoding.EncodeToString(random), identity.NewFirstSecret(time.Now())} {
			if err := identity.CheckFirstSecret(secret); err != nil {
				t.Fatalf("%s: %v", secret, err)
			}
		}
	}
	good := hex.EncodeToString(random)
	for secret, want := range map[string]string{
		good[:31]:                       "has 31 characters",
		strings.Repeat(good, 9):         "has 576 characters",
		good + "\n" + good:              "one line",
		"Bearer " + good:                "one line",
		"\ufeff" + good:                 "ASCII",
		strings.Repeat("a", 64):         "repeats itself",
		strings.Repeat("change-me!", 4): "ASCII",
		strings.Repeat("change-it.", 4): "repeats itself",
		"assize-tok_" + good[:26] + "-" + strings.Repeat("a", 26): "repeats itself",
	} {
		if err := identity.CheckFirstSecret(secret); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v, want %s", secret, err, want)
		}
	}
}
