package aggregate

import (
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Rules holds everything that differs between versions of the rules. A process always keeps the
// version of its first commit.
type Rules struct {
	Version uint32
	// Dialect is how a response schema's patterns and formats are read.
	Dialect protocol.Dialect
	// MaxDeclines is how often one person may decline one node before they are
	// refused it. Zero means that there is no limit.
	MaxDeclines int
	// FindsOrganizations says what exclude_submitter_organization does when the subject names no
	// organization. If true, it excludes the organizations that the submitter is in. If false, it
	// excludes nobody.
	FindsOrganizations bool
	// KeepsHistory is set if a start records its subject's earlier processes, and a retry carries answers.
	KeepsHistory bool
	// AvoidsRepeats is set if a hosted node does not try again what would fail the same way. Such a
	// failure retires its configuration, and a start refuses a material that can never be sent.
	AvoidsRepeats bool
	// FitsDefaults is set if the default max_tokens depends on the effort, and a model that takes no
	// effort is sent none by default.
	FitsDefaults bool
	// RecordsResponder is set if a hosted call records what answered it, and a refusal's category.
	RecordsResponder bool
}

// versions holds the rules of each version. A released row must never be changed or removed,
// because audits use it to decide old commits again.
var versions = [events.RulesVersion + 1]Rules{
	1: {Version: 1, Dialect: protocol.Dialect1},
	2: {
		Version: 2, Dialect: protocol.Dialect2, MaxDeclines: 20, FindsOrganizations: true, KeepsHistory: true,
		AvoidsRepeats: true, FitsDefaults: true, RecordsResponder: true,
	},
}

// rulesOf returns the rules of a process that has started.
func rulesOf(progress *v1.Process) Rules { return versions[progress.RulesVersion] }

// Rules returns the rules that the process runs under. Before the start, it returns those that the
// process would start under.
func (p *Process) Rules() Rules {
	if p.Progress == nil {
		return versions[p.StartsUnder]
	}
	return rulesOf(p.Progress)
}
