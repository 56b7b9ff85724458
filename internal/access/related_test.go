package access_test

import (
	"testing"

	"github.com/assize/assize/internal/access"
)

func TestStandingsFollowHistoriesAuditsAndRuns(t *testing.T) {
	t.Parallel()
	slug := func(names ...string) []string { return names }
	for name, c := range map[string]struct {
		cases []access.Case
		want  access.Standing // of the case "it"
	}{
		"alone":                     {[]access.Case{{ID: "it", Slugs: slug("a")}}, access.Standing{}},
		"another protocol":          {[]access.Case{{ID: "it", Slugs: slug("a")}, {ID: "p", Slugs: slug("b"), Running: true, Party: true, Reviewed: true}}, access.Standing{}},
		"a second review":           {[]access.Case{{ID: "it", Slugs: slug("a")}, {ID: "p", Slugs: slug("a"), Running: true}}, access.Standing{Running: true}},
		"a slug that moved":         {[]access.Case{{ID: "it", Slugs: slug("a", "a-v1")}, {ID: "p", Slugs: slug("a"), Party: true, Reviewed: true}}, access.Standing{Party: true, Reviewed: true}},
		"a retry elsewhere":         {[]access.Case{{ID: "it", Slugs: slug("a")}, {ID: "p", Slugs: slug("b"), Retries: "it", Running: true, Party: true}}, access.Standing{Running: true, Party: true}},
		"an audit":                  {[]access.Case{{ID: "it", Slugs: slug("a")}, {ID: "p", Slugs: slug("b"), Audits: "it", Running: true, Party: true, Reviewed: true}}, access.Standing{Running: true, Reviewed: true}},
		"an audit that has ended":   {[]access.Case{{ID: "it", Slugs: slug("a")}, {ID: "p", Slugs: slug("b"), Audits: "it", Party: true, Reviewed: true}}, access.Standing{}},
		"an audit of a later one":   {[]access.Case{{ID: "it", Slugs: slug("a")}, {ID: "p", Slugs: slug("a")}, {ID: "q", Slugs: slug("b"), Audits: "p", Running: true}}, access.Standing{Running: true}},
		"a party to what it audits": {[]access.Case{{ID: "p", Slugs: slug("a")}, {ID: "q", Slugs: slug("a"), Party: true}, {ID: "it", Slugs: slug("b"), Audits: "p"}}, access.Standing{Party: true}},
		"a later stage":             {[]access.Case{{ID: "it", Slugs: slug("a"), RunID: "r"}, {ID: "p", Slugs: slug("b"), RunID: "r", Running: true}}, access.Standing{Running: true}},
		"a stage yet to start":      {[]access.Case{{ID: "it", Slugs: slug("a"), RunID: "r"}, {ID: "r", Slugs: slug("a", "b"), RunID: "r", Running: true}}, access.Standing{Running: true}},
		"an earlier stage reviewed": {[]access.Case{{ID: "p", Slugs: slug("a"), RunID: "r", Reviewed: true}, {ID: "it", Slugs: slug("b"), RunID: "r", Running: true}, {ID: "r", Slugs: slug("a", "b"), RunID: "r"}}, access.Standing{Running: true}},
	} {
		if got := access.Standings(c.cases)["it"]; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
