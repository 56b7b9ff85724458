package sample_test

import (
	"slices"
	"testing"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/sample"
)

// The order is that of: printf 'spring\n%s' ID | sha256sum
func TestDrawRanksByHash(t *testing.T) {
	ranked := []string{"b", "c", "a", "e", "d"}
	for size := range 7 {
		request := sample.Request{SampleDrawn: &ev.SampleDrawn{Seed: "spring", Size: uint32(size)}}
		if got := request.Draw([]string{"a", "b", "c", "d", "e"}, 0).ProcessIds; !slices.Equal(got, ranked[:min(size, 5)]) {
			t.Errorf("%d drew %v", size, got)
		}
	}
}
