package directory

import (
	"slices"
	"strings"

	"github.com/assize/assize/internal/aggregate/refusal"
)

// Roles is a set of roles.
type Roles uint8

// The roles, in the order of roleNames.
const (
	Submitter Roles = 1 << iota
	Reviewer
	Author
	Platform
	Delegate
	Auditor
	Admin
)

var roleNames = []string{"submitter", "reviewer", "author", "platform", "delegate", "auditor", "admin"}

// ParseRoles returns the set that the names make, or refuses an unknown one.
func ParseRoles(names []string) (Roles, error) {
	var roles Roles
	for _, name := range names {
		index := slices.Index(roleNames, name)
		if index < 0 {
			return 0, refusal.InvalidRequest.New("there is no role %.40q; the roles are %s", name, strings.Join(roleNames, ", "))
		}
		roles |= 1 << index
	}
	return roles, nil
}

// Names lists the roles in a fixed order.
func (r Roles) Names() []string {
	var names []string
	for index, name := range roleNames {
		if r&(1<<index) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// Grants reports whether these roles include at least one of the wanted roles. Admin also counts
// as author, platform and auditor.
func (r Roles) Grants(wanted Roles) bool {
	if r&Admin != 0 {
		r |= Author | Platform | Auditor
	}
	return r&wanted != 0
}

// Within reports whether the set holds no role but these.
func (r Roles) Within(allowed Roles) bool { return r&^allowed == 0 }
