package cli

import (
	"context"
	"reflect"
	"strings"
	"sync"

	"github.com/alecthomas/kong"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

// findUsers replaces a name or an email address with its user's id, in each flag and argument that
// has the tag "user".
func (a *app) findUsers(ctx context.Context, command *kong.Context) error {
	var values []*kong.Value
	for _, step := range command.Path {
		if step.Flag != nil {
			values = append(values, step.Flag.Value)
		} else if step.Positional != nil {
			values = append(values, step.Positional)
		}
	}
	connect := sync.OnceValues(a.connect)
	for _, value := range values {
		if !value.Tag.Has("user") {
			continue
		}
		targets := []reflect.Value{value.Target}
		if value.IsSlice() {
			targets = nil
			for i := range value.Target.Len() {
				targets = append(targets, value.Target.Index(i))
			}
		}
		for _, target := range targets {
			id, err := findUserIfNamed(ctx, connect, target.String())
			if err != nil {
				return err
			}
			target.SetString(id)
		}
	}
	return nil
}

// findUserIfNamed is findUser for a command that may need no server. It connects only for a name or an address.
func findUserIfNamed(ctx context.Context, connect func() (*remote.Client, error), given string) (string, error) {
	if given == "" || isUserID(given) {
		return given, nil
	}
	api, err := connect()
	if err != nil {
		return "", err
	}
	return findUser(ctx, api, given)
}

func isUserID(text string) bool {
	return strings.HasPrefix(text, string(events.UserID)) && !strings.Contains(text, "@")
}

// findUser returns the id for an email address, a name or an id.
func findUser(ctx context.Context, api *remote.Client, given string) (string, error) {
	if isUserID(given) {
		return given, nil
	}
	found, err := api.Directory.FindUser(ctx, &assizev1.FindUserRequest{NameOrEmail: given})
	return found.GetUserId(), err
}
