package servertest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
)

// Must returns a function that gives value, or fails its test if err is not nil.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// Refused returns a function that fails its test unless err has the code, and
// a message that starts with the reason and holds each of the mentions.
func Refused[T any](_ T, err error) func(tb testing.TB, code connect.Code, reason string, mentions ...string) {
	return func(tb testing.TB, code connect.Code, reason string, mentions ...string) {
		tb.Helper()
		refused, _ := errors.AsType[*connect.Error](err)
		if refused == nil || refused.Code() != code || !strings.HasPrefix(refused.Message(), reason+": ") {
			tb.Fatalf("got %v, want %s with the reason %s", err, code, reason)
		}
		for _, mention := range mentions {
			if !strings.Contains(refused.Message(), mention) {
				tb.Errorf("%q does not mention %q", refused.Message(), mention)
			}
		}
	}
}

// Await asks until done is true, for what an engine does in the background and
// shows only to those who ask. It gives up after a minute.
func Await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	defer cancel()
	for ticks := time.Tick(10 * time.Millisecond); !done(); {
		select {
		case <-ticks:
		case <-ctx.Done():
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// WantMentions fails the test unless each wanted text is somewhere in the lines.
func WantMentions(tb testing.TB, lines []string, wanted ...string) {
	tb.Helper()
	for _, text := range wanted {
		if all := strings.Join(lines, "\n"); !strings.Contains(all, text) {
			tb.Errorf("%q is not in:\n%s", text, all)
		}
	}
}
