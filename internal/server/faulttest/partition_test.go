//go:build linux

package faulttest

import (
	"context"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

// One engine is left with the old leader, and the other with the two servers that elect a new one.
func TestADeposedLeaderDoesNotKeepARevokedTokenAlive(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	stranded, connected, ctx := d.engines[0], d.engines[1], t.Context()
	user := Must(d.admin(stranded).CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "Ana"}))(t).User.Id
	issued := Must(d.admin(stranded).CreateToken(ctx, &v1.CreateTokenRequest{UserId: user}))(t)

	stranded.kill()
	leader := d.leader()
	var others []string
	for i, server := range d.servers {
		if address := d.uplinks[stranded][i].address; server == leader {
			stranded.role.NATSURL = d.site.URL("engine", address)
		} else {
			others = append(others, address)
		}
	}
	connected.role.NATSURL = d.site.URL("engine", others...)
	startAll(stranded, connected)
	ana := NewClient(stranded.url, issued.Token)
	Must(ana.GetCaller(ctx, new(v1.GetCallerRequest)))(t)

	mend := cut(d.routes[leader]...)
	d.pass(time.Second) // for which an engine trusts its copy of the directory
	Refused(ana.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeUnavailable, "unavailable")
	d.await("the token is revoked", func() bool {
		_, err := d.admin(connected).RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: issued.TokenInfo.Id})
		return err == nil
	})

	mend()
	d.await("the stranded engine knows of the revocation", func() bool {
		_, err := ana.GetCaller(ctx, new(v1.GetCallerRequest))
		if err == nil {
			t.Fatal("the revoked token works")
		}
		return connect.CodeOf(err) == connect.CodeUnauthenticated
	})
	Must(0, context.Cause(d.sound))(t)
}
