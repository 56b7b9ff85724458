// Package paging owns the page sizes and page tokens that every list of the API shares.
package paging

import (
	"cmp"
	"strconv"

	"github.com/assize/assize/internal/aggregate/refusal"
)

const (
	defaultSize = 50
	// MaxSize is the longest page.
	MaxSize = 1000
)

// Size returns the length of a page: the one asked for, within the limit, or else the default.
func Size(asked uint32) int { return int(min(cmp.Or(asked, defaultSize), MaxSize)) }

// Cursor reads a page token that is a number. No token is 0.
func Cursor(token string) (uint64, error) {
	at, err := strconv.ParseUint(cmp.Or(token, "0"), 10, 63)
	if err != nil {
		return 0, ErrToken()
	}
	return at, nil
}

// ErrToken refuses a page token that the list did not give.
func ErrToken() error {
	return refusal.InvalidRequest.New("page_token is not one that this list gave; pass next_page_token unchanged")
}

// Request is a request for one page.
type Request interface {
	GetPageSize() uint32
	GetPageToken() string
}

// Of returns the requested page of an append-only list, and the token of the
// next page. It leaves out the items for which show returns nil.
func Of[Item, Shown any](items []Item, request Request, show func(Item) *Shown) (page []*Shown, next string, err error) {
	from, err := Cursor(request.GetPageToken())
	for at := from; err == nil && at < uint64(len(items)); at++ {
		shown := show(items[at])
		if shown == nil {
			continue
		}
		if len(page) == Size(request.GetPageSize()) {
			return page, strconv.FormatUint(at, 10), nil
		}
		page = append(page, shown)
	}
	return page, "", err
}
