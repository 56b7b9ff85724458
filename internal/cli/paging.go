package cli

import (
	"google.golang.org/protobuf/proto"
)

// maxPageSize is the largest page that the API gives.
const maxPageSize = 1000

// paging holds the flags of a list command.
type paging struct {
	Limit     uint32 `short:"L" default:"50" placeholder:"N" help:"List at most this many (default: ${default})."`
	All       bool   `help:"List everything, whatever --limit says."`
	PageToken string `placeholder:"TOKEN" help:"Go on from the next_page_token of an earlier --json list."`
}

func (p paging) Validate() error { return checkLimit(p.Limit) }

func checkLimit(limit uint32) error {
	if limit == 0 {
		return usageErrorf("--limit must be at least 1")
	}
	return nil
}

type page interface {
	proto.Message
	GetNextPageToken() string
}

// fetchPages fetches as many pages as the flags ask for, and merges them into one
// response. The function items returns the list in a response.
func fetchPages[P page, Item any](flags paging, items func(P) []Item, fetch func(size uint32, token string) (P, error)) (P, error) {
	size := func(have int) uint32 {
		if flags.All {
			return maxPageSize
		}
		return uint32(min(int(flags.Limit)-have, maxPageSize))
	}
	whole, err := fetch(size(0), flags.PageToken)
	for err == nil && whole.GetNextPageToken() != "" && (flags.All || len(items(whole)) < int(flags.Limit)) {
		var next P
		if next, err = fetch(size(len(items(whole))), whole.GetNextPageToken()); err == nil {
			fields := whole.ProtoReflect()
			fields.Clear(fields.Descriptor().Fields().ByName("next_page_token"))
			proto.Merge(whole, next)
		}
	}
	return whole, err
}

// showPages is like show, and also tells the user if more results remain.
func (a *app) showPages(response page, err error, render func()) error {
	return a.show(response, err, func() {
		render()
		if response.GetNextPageToken() != "" {
			a.notes.Linef("There are more: raise --limit, or pass --all.")
		}
	})
}

// limitFlags holds the flags of a list that is ordered by deadline, and so has no second page.
type limitFlags struct {
	Limit uint32 `short:"L" default:"50" placeholder:"N" help:"List at most this many (default: ${default})."`
	All   bool   `help:"List as many as the engine gives, which is 1,000."`
}

func (m limitFlags) Validate() error { return checkLimit(m.Limit) }

func (m limitFlags) size() uint32 {
	if m.All {
		return maxPageSize
	}
	return min(m.Limit, maxPageSize)
}
