package cli

import (
	"strconv"
	"testing"

	assizev1 "github.com/assize/assize/gen/assize/v1"
)

func TestFetchPagesFollowsPageTokens(t *testing.T) {
	t.Parallel()
	const total = 2500
	fetch := func(size uint32, token string) (*assizev1.ListUsersResponse, error) {
		if size == 0 || size > maxPageSize {
			t.Errorf("asked for a page of %d", size)
		}
		from, _ := strconv.Atoi(token)
		res := new(assizev1.ListUsersResponse)
		for i := from; i < min(from+int(size), total); i++ {
			res.Users = append(res.Users, &assizev1.User{Id: strconv.Itoa(i)})
		}
		if end := from + len(res.Users); end < total {
			res.NextPageToken = strconv.Itoa(end)
		}
		return res, nil
	}
	for _, tc := range []struct {
		flags paging
		users int
		next  string
	}{
		{paging{Limit: 50}, 50, "50"},
		{paging{Limit: 1200}, 1200, "1200"},
		{paging{Limit: 9000}, total, ""},
		{paging{Limit: 50, All: true}, total, ""},
		{paging{Limit: 50, PageToken: "2490"}, 10, ""},
	} {
		res, err := fetchPages(tc.flags, (*assizev1.ListUsersResponse).GetUsers, fetch)
		if err != nil || len(res.GetUsers()) != tc.users || res.GetNextPageToken() != tc.next {
			t.Errorf("%+v: %d users, next %q, error %v; want %d and %q", tc.flags, len(res.GetUsers()), res.GetNextPageToken(), err, tc.users, tc.next)
		}
	}
}
