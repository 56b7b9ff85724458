package aggregate

import (
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Rules is all that differs between the versions of the rules. A process keeps,
// for life, the version of its first commit.
type Rules struct {
	Version uint32
	// Dialect is how a response schema's patterns and formats are read.
	Dialect protocol.Dialect
	// MaxDeclines is how often one person may decline one node before they are
	// refused it. Zero means that there is no limit.
	MaxDeclines int
	// FindsOrganizations says what exclude_submitter_organization does if the
	// subject names none: exclude those that the submitter is in, or else nobody.
	FindsOrganizations bool
}

// versions never loses or changes a released row: old commits are decided again by it.
var versions = [events.RulesVersion + 1]Rules{
	1: {Version: 1, Dialect: protocol.Dialect1},
	2: {Version: 2, Dialect: protocol.Dialect2, MaxDeclines: 20, FindsOrganizations: true},
}

// RulesOf returns the rules of a process that has started.
func RulesOf(progress *v1.Process) Rules { return versions[progress.RulesVersion] }

// Rules returns the rules that the process runs under or, before its start, would.
func (p *Process) Rules() Rules {
	if p.Progress == nil {
		return versions[p.StartsUnder]
	}
	return RulesOf(p.Progress)
}
