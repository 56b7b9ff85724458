package web

import (
	"context"
	"net/http"
	"time"

	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/identity"
)

// classes are the routes that are not ordinary calls.
var classes = map[string]gate.Class{
	"GET /reviews/material":                 gate.Transfer,
	"GET /audit/processes/{process}/record": gate.Transfer,
	"GET /audit/export":                     gate.Report,
	"GET /audit/statistics":                 gate.Report,
	"GET /audit/ranking":                    gate.Report,
}

const callTimeout = 30 * time.Second

// admitted serves a signed-in caller's request within the limits.
func admitted(w http.ResponseWriter, r *http.Request, caller identity.Caller, handle handler) error {
	class, long := classes[r.Pattern]
	if !long {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		class, r = gate.Call, r.WithContext(ctx)
	}
	if err := gate.Admit(r.Context(), class, caller.Sender()); err != nil {
		return err
	}
	return handle(w, r)
}
