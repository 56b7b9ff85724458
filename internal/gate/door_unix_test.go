//go:build unix

package gate_test

import (
	"syscall"
	"testing"

	"connectrpc.com/connect/v2"

	. "github.com/assize/assize/internal/server/servertest"
)

// This test does not run in parallel, because it takes every descriptor from the whole process.
func TestAnUploadWithoutADescriptorIsToldToTryAgain(t *testing.T) {
	e, content := Start(t), []byte("a paper")
	e.Admin.Actor(t) // it leaves a connection open
	var limit syscall.Rlimit
	Must(0, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))(t)
	Must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))(t)
	response, err := e.Admin.Upload(t.Context(), content)
	Must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))(t)
	Refused(response, err)(t, connect.CodeUnavailable, "unavailable", "too many open")
	Must(e.Admin.Upload(t.Context(), content))(t)
}
