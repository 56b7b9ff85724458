package paging_test

import (
	"errors"
	"fmt"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/paging"
)

func TestPagesSkipHiddenItemsAndEndWithoutAToken(t *testing.T) {
	t.Parallel()
	odd := func(n int) *int {
		if n%2 == 0 {
			return nil
		}
		return &n
	}
	var pages [][]int
	for request := (&v1.ListUsersRequest{PageSize: 2}); len(pages) == 0 || request.PageToken != ""; {
		page, next, err := paging.Of([]int{1, 2, 3, 4, 5, 6, 7, 8}, request, odd)
		if request.PageToken = next; err != nil || len(page) != 2 {
			t.Fatalf("got %v, %v", page, err)
		}
		pages = append(pages, []int{*page[0], *page[1]})
	}
	if fmt.Sprint(pages) != "[[1 3] [5 7]]" {
		t.Errorf("the pages are %v", pages)
	}
	if _, _, err := paging.Of([]int{1}, &v1.ListUsersRequest{PageToken: "-1"}, odd); !errors.Is(err, refusal.InvalidRequest) {
		t.Errorf("a token that no list gave gives %v", err)
	}
}
