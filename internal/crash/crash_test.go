package crash

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestContainTurnsAPanicIntoAnError(t *testing.T) {
	if err := Contain(func() error { panic("a fault") })(); err == nil || !strings.Contains(err.Error(), "panic: a fault") || !strings.Contains(err.Error(), t.Name()) {
		t.Errorf("got %v", err)
	}
	if err := Contain(func() error { return context.Canceled })(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
