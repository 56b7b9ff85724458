package store

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAReadGivesUpInTimeWhileItsAttemptsAreBlocked(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		socket, began := make(chan struct{}), time.Now()
		defer close(socket)
		_, err := retryRead(t.Context(), func(context.Context) (int, error) {
			<-socket
			return 0, nil
		})
		if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took != requestTimeout {
			t.Errorf("got %v after %v, want a timeout after %v", err, took, requestTimeout)
		}
	})
}
