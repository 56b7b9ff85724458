package hosted

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/assize/assize/internal/protocol"
)

func TestTheKnownModelsAreThoseOfTheSDK(t *testing.T) {
	t.Parallel()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/anthropics/anthropic-sdk-go/v2").Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "message.go"))
	if err != nil {
		t.Fatal(err)
	}
	var models []string
	for _, constant := range regexp.MustCompile(`\sModel = "(.+)"`).FindAllSubmatch(source, -1) {
		models = append(models, string(constant[1]))
	}
	if slices.Sort(models); !slices.Equal(models, protocol.KnownModels) {
		t.Errorf("protocol.KnownModels must be %q", models)
	}
}

// No request is made here.
func TestOnlyTheProvidersAddressIsItsOwn(t *testing.T) {
	t.Parallel()
	for baseURL, want := range map[string]bool{
		"": true, providerURL + "/": true, providerURL + ".example": false, strings.Replace(providerURL, "https", "http", 1): false, "http://127.0.0.1:1": false,
	} {
		if got := newProvider("", baseURL).ownAddress; got != want {
			t.Errorf("%q gave %v", baseURL, got)
		}
	}
}
