package cli

import (
	"fmt"
	"strings"

	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/events"
)

// groupID returns the id of a campaign or an organization that was given by id or by name.
func (a *app) groupID(prefix events.Prefix, given string) string {
	named := bulk.GroupOf(prefix, given)
	if named.Name != "" {
		a.groupNames[named.ID] = named.Name
	}
	return named.ID
}

// withNames adds to the ids in an engine's message the names that the user typed.
func (a *app) withNames(message string) string {
	for id, name := range a.groupNames {
		if strings.Contains(message, id) {
			message += fmt.Sprintf(" (that id stands for the name %q)", name)
		}
	}
	return message
}

func (s *scope) AfterApply(a *app) error {
	s.Campaign = a.groupID(events.CampaignID, s.Campaign)
	return nil
}

func (c *startFlags) AfterApply(a *app) error {
	c.Campaign, c.Org = a.groupID(events.CampaignID, c.Campaign), a.groupID(events.OrganizationID, c.Org)
	return nil
}

func (c *sampleCmd) AfterApply(a *app) error {
	c.AuditCampaign = a.groupID(events.CampaignID, c.AuditCampaign)
	return nil
}
