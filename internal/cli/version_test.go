package cli

import (
	"runtime/debug"
	"testing"
)

func TestEachKindOfBuildNamesItsVersionAndCommit(t *testing.T) {
	t.Parallel()
	const commit, pseudo = "0123456789abcdef0123456789abcdef01234567", "v0.0.0-20270102030405-0123456789ab"
	inClone := []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: commit}}
	for name, tc := range map[string]struct {
		recorded              string
		settings              []debug.BuildSetting
		version, commit, want string
	}{
		"a release":             {recorded: "(devel)", version: "v0.2.0", commit: commit, want: "v0.2.0 commit " + commit},
		"a changed clone":       {recorded: pseudo + "+dirty", settings: inClone, want: pseudo + "+dirty commit " + commit},
		"a clone at a tag":      {recorded: "v0.2.0", settings: inClone, want: "v0.2.0 commit " + commit},
		"a downloaded commit":   {recorded: pseudo, want: pseudo + " commit 0123456789ab"},
		"a downloaded tag":      {recorded: "v0.2.0", want: "v0.2.0 commit unknown"},
		"with nothing recorded": {want: "(devel) commit unknown"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: tc.recorded}, Settings: tc.settings}
		if got := describeBuild(info, tc.version, tc.commit); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
