package cli

import (
	"cmp"
	"runtime/debug"

	"golang.org/x/mod/module"
)

// A release build sets these with the linker's -X.
var releaseVersion, releaseCommit string

// version returns what --version prints.
func version() string {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(cmp.Or(info, new(debug.BuildInfo)), releaseVersion, releaseCommit)
}

// describeBuild gives a build's version and commit, taking from Go's own record whichever is empty.
// A build in a clone records both. A build of a downloaded module records only its version, which
// names the commit unless it is a tag.
func describeBuild(info *debug.BuildInfo, version, commit string) string {
	version = cmp.Or(version, info.Main.Version, "(devel)")
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			commit = cmp.Or(commit, setting.Value)
		}
	}
	if revision, err := module.PseudoVersionRev(version); err == nil {
		commit = cmp.Or(commit, revision)
	}
	return version + " commit " + cmp.Or(commit, "unknown")
}
