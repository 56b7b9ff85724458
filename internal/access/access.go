// Package access owns who may do what, and what each reader sees of a process.
// Every RPC, tool, page, event and mail has a row in its table. The use cases ask it
// before they act, and the audit asks it again afterwards. It is pure.
package access

import (
	"fmt"
	"slices"

	"github.com/assize/assize/internal/aggregate/directory"
)

// Need says who may do something: a caller with any one of a set of roles. The
// zero Need is met by nobody.
type Need uint16

// The needs that the table is written in. An admin also meets Author, Platform and Auditor.
const (
	Reviewer = Need(directory.Reviewer)
	Author   = Need(directory.Author)
	Platform = Need(directory.Platform)
	Delegate = Need(directory.Delegate)
	Auditor  = Need(directory.Auditor)
	Admin    = Need(directory.Admin)
	// AnyCaller is met by every working token or session.
	AnyCaller Need = 1 << 14
	// Public needs no credential at all.
	Public Need = 1 << 15
)

// Roles returns the roles that the need names.
func (n Need) Roles() directory.Roles { return directory.Roles(n &^ (AnyCaller | Public)) }

// MetBy reports whether a caller with these roles meets the need.
func (n Need) MetBy(roles directory.Roles) bool {
	return n&(AnyCaller|Public) != 0 || roles.Grants(n.Roles())
}

// Visibility says what an operation shows of processes.
type Visibility int

const (
	// NoProcess means that the operation shows nothing of any process.
	NoProcess Visibility = iota + 1
	// OwnReviews means only open seats, and the caller's own assignments and bundles.
	OwnReviews
	// BySight means each process as far as the caller's Sight of it allows.
	BySight
	// ByPerson means counts of subjects and of each person's work, over a whole campaign or
	// protocol. See Sight.CountsByPerson and Caller.SeesQueues.
	ByPerson
	// Unblinded is BySight for an operation that is about running processes as
	// a whole. It is refused to anyone with the reviewer role.
	Unblinded
)

// Kind says how an operation is reached.
type Kind int

// The kinds of operation.
const (
	// RPC is named by its method.
	RPC Kind = iota + 1
	// Tool is an MCP tool, named as its clients see it.
	Tool
	// Route is a page or another plain HTTP endpoint, named by its pattern.
	Route
	// FeedEvent is a type of event that the feed delivers.
	FeedEvent
	// Mail is a kind of mail. Its caller is its reader, as ByAddress gives them.
	Mail
)

// An Operation is one row of the table.
type Operation struct {
	Kind Kind
	Name string
	// Needs says who may do it. Own says who else may, to what is their own:
	// their token, their publication or their assignment.
	Needs, Own Need
	// ForSynced lets a delegate do it too, to a synced user.
	ForSynced bool
	// InPerson keeps a delegate from doing it while it acts for a user.
	InPerson bool
	Shows    Visibility
}

var table []*Operation

func row(kind Kind, name string, needs Need, shows Visibility) *Operation {
	table = append(table, &Operation{Kind: kind, Name: name, Needs: needs, Shows: shows})
	return table[len(table)-1]
}

func (o *Operation) orOwn(need Need) *Operation {
	o.Own = need
	return o
}

func (o *Operation) orDelegate() *Operation {
	o.ForSynced = true
	return o
}

// Admits returns the need that is met by whoever may do the operation to anything at all.
func (o *Operation) Admits() Need {
	if o.ForSynced {
		return o.Needs | o.Own | Delegate
	}
	return o.Needs | o.Own
}

func (o *Operation) inPerson() *Operation {
	o.InPerson = true
	return o
}

// Table returns every row of one kind.
func Table(kind Kind) []*Operation {
	return slices.DeleteFunc(slices.Clone(table), func(o *Operation) bool { return o.Kind != kind })
}

// Row returns the row of an operation. A door asks for each one that it mounts,
// and Row panics if there is none, so that no engine starts with an operation
// that the table does not cover.
func Row(kind Kind, name string) *Operation {
	for _, o := range table {
		if o.Kind == kind && o.Name == name {
			return o
		}
	}
	panic(fmt.Sprintf("%q has no row in the access table", name))
}
