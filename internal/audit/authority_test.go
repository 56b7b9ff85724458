package audit

import (
	"cmp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
)

func TestTheAuditFindsADelegateWhoWentTooFar(t *testing.T) {
	const site, admin, ana, local, promoted = "usr_000000site", "usr_00000admin", "usr_0000000ana", "usr_00000local", "usr_00promoted"
	const author = "usr_0000author"
	var version uint32
	commit := func(name string, actor *ev.Actor, payloads ...proto.Message) *ev.Commit {
		return &ev.Commit{FormatVersion: version, Aggregate: name, Time: new(timestamppb.Timestamp), Actor: actor, Events: events.Wrap(payloads...)}
	}
	world := func() *past {
		p := newPast()
		if err := p.take(&ev.Commit{Aggregate: events.Directory, Time: new(timestamppb.Timestamp), Events: directory.FirstAdmin(admin, "tok_admin")}); err != nil {
			t.Fatal(err)
		}
		if err := p.take(commit(events.Directory, &ev.Actor{UserId: admin, TokenId: "tok_admin"},
			&ev.UserCreated{UserId: site, Roles: []string{"delegate"}}, &ev.TokenIssued{UserId: site, TokenId: "tok_site"},
			&ev.UserCreated{UserId: ana, Roles: []string{"reviewer"}, Synced: true}, &ev.UserCreated{UserId: local, Roles: []string{"reviewer"}},
			&ev.UserCreated{UserId: promoted, Roles: []string{"reviewer"}, Synced: true}, &ev.RolesChanged{UserId: promoted, Roles: []string{"reviewer", "auditor"}},
			&ev.UserCreated{UserId: author, Synced: true}, &ev.RolesChanged{UserId: author, Roles: []string{"author"}},
			&ev.GroupCreated{Kind: ev.GroupKind_GROUP_KIND_ORGANIZATION, GroupId: "org_00000local", Name: "Local"},
			&ev.GroupCreated{Kind: ev.GroupKind_GROUP_KIND_ORGANIZATION, GroupId: "org_0000synced", Name: "Synced", Synced: true},
		)); err != nil {
			t.Fatal(err)
		}
		return p
	}
	acts := func(user, delegate, token string, operation *access.Operation) error {
		p, claim := world(), commit("process.p", &ev.Actor{UserId: user, DelegateUserId: delegate, TokenId: token})
		claim.Time.Seconds = 3600
		return p.checkDelegate(claim, access.Authority{Operation: operation})
	}
	changes := func(payload proto.Message) error {
		return world().take(commit(events.Directory, &ev.Actor{UserId: site, TokenId: "tok_site"}, payload))
	}
	for version = 1; version <= 2; version++ {
		selfService := commit(events.Directory, &ev.Actor{UserId: ana, DelegateUserId: site, TokenId: "tok_site"}, &ev.TokenIssued{UserId: ana, TokenId: "tok_new", ReviewOnly: true})
		syncsAuthor := commit(events.Directory, &ev.Actor{UserId: admin, TokenId: "tok_admin"}, &ev.UserCreated{UserId: "usr_0000000new", Roles: []string{"author"}, Synced: true})
		// onlyBefore is for what version 2 allows.
		onlyBefore := func(fault string) string { return map[uint32]string{1: fault}[version] }
		for i, c := range []struct {
			err  error
			want string
		}{
			{acts(ana, site, "tok_site", access.ClaimReview), ""},
			{acts(local, site, "tok_site", access.ClaimReview), "could act"},
			{acts(promoted, site, "tok_site", access.ClaimReview), onlyBefore("could act")},
			{acts(ana, admin, "tok_admin", access.ClaimReview), "delegate role"},
			{acts(ana, site, "tok_admin", access.ClaimReview), "not one that was issued"},
			{acts(ana, site, "tok_site", access.CancelProcess), "not a command"},
			{acts(author, site, "tok_site", access.PublishProtocol), onlyBefore("not a command")},
			{acts(ana, site, "tok_site", access.PublishProtocol), "a delegate could"},
			{acts(author, site, "tok_site", access.YankProtocol), "not a command"}, // of another's protocol
			{world().take(selfService), "not a command"},
			{world().take(syncsAuthor), onlyBefore("the rules give")},
			{changes(&ev.RolesChanged{UserId: promoted, Roles: []string{"auditor"}}), ""},
			{changes(&ev.RolesChanged{UserId: promoted, Roles: []string{"reviewer"}}), "admin role"},
			{changes(&ev.RolesChanged{UserId: promoted, Roles: []string{"reviewer"}, Synced: true}), "admin role"},
			{changes(&ev.RolesChanged{UserId: ana, Roles: []string{"author"}, Synced: true}), onlyBefore("admin role")},
			{changes(&ev.RolesChanged{UserId: local}), "admin role"},
			{changes(&ev.UserCreated{UserId: "usr_0000000new", Roles: []string{"reviewer"}}), "admin role"},
			{changes(&ev.UserCreated{UserId: "usr_0000000new", Roles: []string{"admin"}, Synced: true}), "admin role"},
			{changes(&ev.MembersChanged{GroupId: "org_00000local", AddedUserIds: []string{ana}}), "admin role"},
			{changes(&ev.MembersChanged{GroupId: "org_0000synced", AddedUserIds: []string{local}}), "admin role"},
			{changes(&ev.GroupRenamed{GroupId: "org_00000local", Name: "Mine"}), "admin role"},
			{changes(&ev.TokenIssued{UserId: ana, TokenId: "tok_new", ReviewOnly: true}), onlyBefore("admin role")},
			{changes(&ev.TokenIssued{UserId: ana, TokenId: "tok_new"}), "admin role"},
			{changes(&ev.TokenIssued{UserId: local, TokenId: "tok_new", ReviewOnly: true}), "admin role"},
			{changes(&ev.SignInChanged{UserId: ana, Synced: true}), onlyBefore("admin role")},
			{changes(&ev.UserErased{UserId: ana}), onlyBefore("admin role")},
			{changes(&ev.UserErased{UserId: promoted}), "admin role"},
			{changes(&ev.UserErased{UserId: local}), "admin role"},
		} {
			if (c.err == nil) != (c.want == "") || (c.err != nil && !strings.Contains(c.err.Error(), c.want)) {
				t.Errorf("version %d, case %d: got %v, want %q", version, i, c.err, c.want)
			}
		}
	}
}

func TestACommitIsJudgedByTheVersionThatWroteIt(t *testing.T) {
	const admin, ana = "usr_00000admin", "usr_0000000ana"
	for version, want := range map[uint32]string{1: "", 2: "ended with the token that made it"} {
		log, head := NewLog(0, nil), events.Head{}
		take := func(version uint32, minute int64, actor *ev.Actor, list []*ev.Event) string {
			data, next, err := head.Seal(&ev.Commit{
				FormatVersion: version, RulesVersion: version, Aggregate: events.Directory, Salt: make([]byte, events.SaltBytes),
				Time: &timestamppb.Timestamp{Seconds: 60 * minute}, Actor: actor, Events: list,
			})
			if head = next; err != nil {
				t.Fatal(err)
			}
			if _, wrong, err := log.Take(events.Directory, data); err != nil {
				t.Fatal(err)
			} else if wrong != nil {
				return wrong.Error()
			}
			return ""
		}
		asAdmin := &ev.Actor{UserId: admin, TokenId: "tok_admin"}
		sound := take(version, 0, nil, directory.FirstAdmin(admin, "tok_admin")) +
			take(version, 0, asAdmin, events.Wrap(&ev.UserCreated{UserId: ana, Roles: []string{"reviewer"}},
				&ev.TokenIssued{UserId: ana, TokenId: "tok_brief", ExpiresAt: &timestamppb.Timestamp{Seconds: 60}})) +
			take(version, 0, &ev.Actor{UserId: ana, TokenId: "tok_brief"}, events.Wrap(&ev.TokenIssued{UserId: ana, TokenId: "tok_made", ReviewOnly: true}))
		late := take(version, 60, &ev.Actor{UserId: ana, TokenId: "tok_made"}, events.Wrap(&ev.TokenRevoked{TokenId: "tok_made"}))
		if sound != "" || (late == "") != (want == "") || !strings.Contains(late, want) {
			t.Errorf("version %d finds %q, and then %q", version, sound, late)
		}
		if version == 1 {
			raised := take(2, 61, nil, events.Wrap(&ev.FormatRaised{FormatVersion: 2}))
			if older := take(1, 70, asAdmin, events.Wrap(&ev.UserErased{UserId: ana})); raised != "" || !strings.Contains(older, "has had version 2") {
				t.Errorf("raising the format finds %q, and going back %q", raised, older)
			}
		}
	}
}

func TestOnlyTheEngineBeginsASessionByAddressAndOnlyWithinItsLimit(t *testing.T) {
	const admin, local, synced = "usr_00000admin", "usr_00000local", "usr_0000synced"
	byAdmin, byMail := &ev.Actor{UserId: admin, TokenId: "tok_admin"}, ev.SignIn_SIGN_IN_MAIL
	for _, c := range []struct {
		actor   *ev.Actor
		issued  *ev.TokenIssued
		allowed bool
	}{
		{nil, &ev.TokenIssued{UserId: local, Browser: true, SignIn: byMail}, true},
		{nil, &ev.TokenIssued{UserId: synced, Browser: true, ReviewOnly: true, SignIn: byMail}, true},
		{nil, &ev.TokenIssued{UserId: synced, Browser: true, SignIn: byMail}, false},
		{nil, &ev.TokenIssued{UserId: local, SignIn: byMail}, false},
		{nil, &ev.TokenIssued{UserId: local, Browser: true}, false},
		{byAdmin, &ev.TokenIssued{UserId: local, Browser: true, SignIn: byMail}, false},
	} {
		p := newPast()
		take := func(actor *ev.Actor, list []*ev.Event) error {
			return p.take(&ev.Commit{Aggregate: events.Directory, Time: new(timestamppb.Timestamp), Actor: actor, Events: list})
		}
		err := cmp.Or(take(nil, directory.FirstAdmin(admin, "tok_admin")), take(byAdmin, events.Wrap(
			&ev.UserCreated{UserId: local, Roles: []string{"reviewer"}}, &ev.UserCreated{UserId: synced, Roles: []string{"reviewer"}, Synced: true})))
		if err != nil {
			t.Fatal(err)
		}
		if err := take(c.actor, events.Wrap(c.issued)); (err == nil) != c.allowed {
			t.Errorf("%v by %v gave %v", c.issued, c.actor, err)
		}
	}
}
