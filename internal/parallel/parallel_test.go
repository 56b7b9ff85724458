package parallel

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
)

func TestEachDoesAllOrStopsAtAFailure(t *testing.T) {
	for failing, want := range map[int]string{-1: "", 0: "panic: broken"} {
		var done atomic.Int64
		err := Each(t.Context(), 1000, func(ctx context.Context, i int) error {
			if done.Add(1); i == failing {
				panic("broken")
			} else if failing >= 0 {
				<-ctx.Done()
			}
			return nil
		})
		if (err == nil) != (want == "") || (err != nil && !strings.HasPrefix(err.Error(), want)) || (done.Load() == 1000) != (want == "") {
			t.Errorf("failing at %d, %d were done, and the error is %v", failing, done.Load(), err)
		}
	}
}
