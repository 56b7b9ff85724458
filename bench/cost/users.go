package main

import (
	"fmt"
	"log"
	"net/http"
	"net/url"
	"time"

	"github.com/assize/assize/bench/drive"
)

// maxSignIns is how many of the users sign in.
const maxSignIns = 50

// createLink returns the path of a new sign-in link.
func (t *trial) createLink(userID string) string {
	link, err := url.Parse(t.Must(t.admin, "DirectoryService/CreateSignInLink", drive.Request{UserID: userID}).URL)
	drive.Check(err)
	return link.Path
}

// openSession presses the button of a sign-in link, and returns the session's cookie.
func (t *trial) openSession(link string) *http.Cookie {
	status, header, _ := t.Send(t.NewRequest(http.MethodPost, link, "", nil))
	cookie, err := http.ParseSetCookie(header.Get("Set-Cookie"))
	if status != http.StatusSeeOther || err != nil {
		log.Fatalf("signing in gave status %d, and not a redirect with a cookie", status)
	}
	return cookie
}

// page returns a page as a signed-in browser gets it.
func (t *trial) page(session *http.Cookie, path string) []byte {
	request := t.NewRequest(http.MethodGet, path, "", nil)
	request.AddCookie(session)
	status, _, body := t.Send(request)
	if status != http.StatusOK {
		log.Fatalf("the page %s has status %d", path, status)
	}
	return body
}

func millisecondsEach(total time.Duration, count int) string {
	return fmt.Sprintf("%.1f ms each", total.Seconds()*1e3/float64(count))
}

// spread returns at most count of the items, evenly spaced, so that they are neither all old nor all new.
func spread[T any](items []T, count int) []T {
	chosen := make([]T, min(count, len(items)))
	for i := range chosen {
		chosen[i] = items[i*len(items)/len(chosen)]
	}
	return chosen
}

func signIn(t *trial, users int) {
	links := make([]string, users)
	each(users, func(i int) { links[i] = t.createLink(t.createUser(i, "reviewer")) })
	links = spread(links, maxSignIns)

	var sessions []*http.Cookie
	cost, took := t.measure(func() {
		for _, link := range links {
			sessions = append(sessions, t.openSession(link))
		}
	})
	for i, session := range sessions {
		t.page(session, "/reviews")
		if _, header, _ := t.Send(t.NewRequest(http.MethodPost, links[i], "", nil)); header.Get("Set-Cookie") != "" {
			log.Fatal("a sign-in link worked twice")
		}
	}
	cost.per(len(links), "sign-in").report(millisecondsEach(took, len(links)))
}

func syncUsers(t *trial, users int) {
	request := func(i int) drive.Request {
		wanted := details(i)
		wanted.ExternalID, wanted.Roles = fmt.Sprint("account-", i), []string{"reviewer"}
		return wanted
	}
	ids := make([]string, users)
	cost, took := t.measure(func() {
		each(users, func(i int) { ids[i] = t.Must(t.admin, "DirectoryService/SyncUser", request(i)).User.ID })
	})
	each(users, func(i int) {
		wanted := request(i)
		if got := t.user(ids[i]); got != (drive.User{ID: ids[i], DisplayName: wanted.DisplayName, Email: wanted.Email, ExternalID: wanted.ExternalID}) {
			log.Fatalf("the user synced as %s is %+v", wanted.ExternalID, got)
		}
	})
	cost.per(users, "user").report(fmt.Sprintf("%.0f users a second", float64(users)/took.Seconds()))
}
