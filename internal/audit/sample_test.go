package audit_test

import (
	"slices"
	"testing"

	"github.com/assize/assize/internal/audit"
)

// The order is that of: printf 'spring\n%s' ID | sha256sum
func TestDrawRanksByHash(t *testing.T) {
	ranked := []string{"b", "c", "a", "e", "d"}
	for size := range 7 {
		if got := audit.Draw("spring", []string{"a", "b", "c", "d", "e"}, size); !slices.Equal(got, ranked[:min(size, 5)]) {
			t.Errorf("%d drew %v", size, got)
		}
	}
}
