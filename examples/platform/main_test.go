package main

import (
	"strings"
	"testing"

	. "github.com/assize/assize/internal/server/servertest"
)

func TestThePlatformGetsItsDecisionEachTimeItRuns(t *testing.T) {
	e := Start(t)
	site := e.User("Recipes", "author", "platform", "delegate")
	for range 2 {
		var out strings.Builder
		Must(0, run(t.Context(), e.URL(), site.Token, &out))(t)
		if want := "ana reviews \"Flatbread\"\nben reviews \"Flatbread\"\noutcome: accept\n"; out.String() != want {
			t.Fatalf("got %q, want %q", out.String(), want)
		}
	}
	e.AuditClean()
}
