package access_test

import (
	"testing"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/history"
)

func TestStandingsFollowHistoriesAuditsAndRuns(t *testing.T) {
	t.Parallel()
	entry := func(id string, slugs ...string) history.Entry { return history.Entry{ID: id, Slugs: slugs} }
	for name, c := range map[string]struct {
		cases []access.Case
		want  access.Standing // of the case "it"
	}{
		"alone":                     {[]access.Case{{Entry: entry("it", "a")}}, access.Standing{}},
		"another protocol":          {[]access.Case{{Entry: entry("it", "a")}, {Entry: entry("p", "b"), Running: true, Party: true, Reviewed: true}}, access.Standing{}},
		"a second review":           {[]access.Case{{Entry: entry("it", "a")}, {Entry: entry("p", "a"), Running: true}}, access.Standing{Running: true}},
		"a slug that moved":         {[]access.Case{{Entry: entry("it", "a", "a-v1")}, {Entry: entry("p", "a"), Party: true, Reviewed: true}}, access.Standing{Party: true, Reviewed: true}},
		"a retry elsewhere":         {[]access.Case{{Entry: entry("it", "a")}, {Entry: history.Entry{ID: "p", Slugs: []string{"b"}, Retries: "it"}, Running: true, Party: true}}, access.Standing{Running: true, Party: true}},
		"a retry yet to start":      {[]access.Case{{Entry: entry("it", "a"), AwaitsSuccessor: true}}, access.Standing{Running: true}},
		"an audit":                  {[]access.Case{{Entry: entry("it", "a")}, {Entry: entry("p", "b"), Audits: "it", Running: true, Party: true, Reviewed: true}}, access.Standing{Running: true, Reviewed: true}},
		"an audit that has ended":   {[]access.Case{{Entry: entry("it", "a")}, {Entry: entry("p", "b"), Audits: "it", Party: true, Reviewed: true}}, access.Standing{}},
		"an audit of a later one":   {[]access.Case{{Entry: entry("it", "a")}, {Entry: entry("p", "a")}, {Entry: entry("q", "b"), Audits: "p", Running: true}}, access.Standing{Running: true}},
		"a party to what it audits": {[]access.Case{{Entry: entry("p", "a")}, {Entry: entry("q", "a"), Party: true}, {Entry: entry("it", "b"), Audits: "p"}}, access.Standing{Party: true}},
		"a later stage":             {[]access.Case{{Entry: entry("it", "a"), RunID: "r"}, {Entry: entry("p", "b"), RunID: "r", Running: true}}, access.Standing{Running: true}},
		"a stage yet to start":      {[]access.Case{{Entry: entry("it", "a"), RunID: "r"}, {Entry: entry("r", "a", "b"), RunID: "r", Running: true}}, access.Standing{Running: true}},
		"an earlier stage reviewed": {[]access.Case{{Entry: entry("p", "a"), RunID: "r", Reviewed: true}, {Entry: entry("it", "b"), RunID: "r", Running: true}, {Entry: entry("r", "a", "b"), RunID: "r"}}, access.Standing{Running: true}},
	} {
		if got := access.Standings(c.cases)["it"]; got.Running != c.want.Running || got.Party != c.want.Party || got.Reviewed != c.want.Reviewed {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
