package remote

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// Find makes no request, so these addresses are never contacted. The test changes
// the working directory, so it cannot run in parallel.
func TestFind(t *testing.T) {
	const one, two, other = "http://one.invalid", "http://two.invalid", "http://other.invalid"
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text + "\n")} }
	both := fstest.MapFS{
		"assize-data/server.url": file(one), "assize-data/admin.token": file("first"),
		"assize-demo/server.url": file(two), "assize-demo/admin.token": file("second"),
	}
	stopped := fstest.MapFS{"assize-data/admin.token": file("first")}
	demoOnly := fstest.MapFS{
		"assize-data/admin.token": file("first"),
		"assize-demo/server.url":  file(two), "assize-demo/admin.token": file("second"),
	}
	for name, tc := range map[string]struct {
		files       fstest.MapFS
		given, want Target
		failure     string
	}{
		"data before demo":       {files: both, want: Target{URL: one, Token: "first", Data: DefaultData}},
		"only one that serves":   {files: demoOnly, want: Target{URL: two, Token: "second", Data: DemoData}},
		"a named directory":      {files: both, given: Target{Data: "assize-demo"}, want: Target{URL: two, Token: "second", Data: "assize-demo"}},
		"a token of one's own":   {files: both, given: Target{Token: "mine"}, want: Target{URL: one, Token: "mine", Data: DefaultData}},
		"the token of that URL":  {files: both, given: Target{URL: two + "/"}, want: Target{URL: two, Token: "second", Data: DemoData}},
		"both given":             {files: both, given: Target{URL: other, Token: "mine"}, want: Target{URL: other, Token: "mine"}},
		"the last default":       {files: stopped, given: Target{Token: "mine"}, want: Target{URL: "http://" + DefaultListen, Token: "mine"}},
		"no token for strangers": {files: both, given: Target{URL: other}, failure: "no token for " + other},
		"nor for the default":    {files: stopped, failure: "no engine is serving"},
		"a named one is stopped": {files: stopped, given: Target{Data: "assize-data", Token: "mine"}, failure: "no engine is serving assize-data"},
		"no admin token":         {files: fstest.MapFS{"assize-data/server.url": file(one), "assize-demo/admin.token": file("second")}, failure: "no token for " + one},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.CopyFS(".", tc.files); err != nil {
				t.Fatal(err)
			}
			got, err := Find(tc.given)
			if got != tc.want || (err != nil) != (tc.failure != "") || (err != nil && !strings.Contains(err.Error(), tc.failure)) {
				t.Errorf("got %+v, error %v; want %+v, error %q", got, err, tc.want, tc.failure)
			}
		})
	}
}
