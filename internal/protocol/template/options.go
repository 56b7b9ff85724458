package template

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Options adjust a template. Whatever is left empty has a default.
type Options struct {
	Title, Instructions string
	// Seats has a count for each review node. A node that always has one seat may be left out.
	Seats []int
	// Accept and Reject have a k for each panel that votes, from the first, or the bounds of a mean score.
	Accept, Reject []int
	// Eligibility has one value for all nodes that people fill, or one for each: any,
	// campaign, org:ID-OR-NAME or users:ID,ID.
	Eligibility                []string
	DeadlineHours, HoldMinutes *int
	Blind                      bool
	// Decisive takes the answer uncertain away from the last review node.
	Decisive          bool
	OptionalRationale bool
	// Model is that of a hosted node.
	Model string
}

// An OptionError says which option does not fit, and why.
type OptionError struct {
	Option  string // in snake case, such as "deadline_hours"; "name" is the template's
	Message string
}

func (e *OptionError) Error() string { return e.Option + ": " + e.Message }

func misfit(option, format string, args ...any) *OptionError {
	return &OptionError{option, fmt.Sprintf(format, args...)}
}

// Expand returns a template's document as YAML, or an *OptionError.
// organizationID gives the id of an organization that is named by id or by name.
func Expand(name string, options Options, organizationID func(string) string) (string, error) {
	var names []string
	for _, t := range All() {
		if t.Name == name {
			return t.expand(options, organizationID)
		}
		names = append(names, t.Name)
	}
	return "", misfit("name", "there is no template %s; use one of %s", jsondoc.Quote(name), strings.Join(names, ", "))
}

func (t Template) expand(o Options, organizationID func(string) string) (string, error) {
	d := &draft{Options: o, stages: t.stages(len(o.Seats))}
	if err := cmp.Or(checkText("title", o.Title), checkText("model", o.Model), checkText("instructions", o.Instructions), t.setSeats(d.stages, o.Seats)); err != nil {
		return "", err
	}
	if err := cmp.Or(t.setQuorums(d.stages, o.Accept, o.Reject), t.setEligibility(d.stages, o.Eligibility, organizationID)); err != nil {
		return "", err
	}
	if o.Model != "" && !d.stages[0].hosted {
		return "", misfit("model", "%s has no hosted node; leave it out", t.Name)
	}
	source := d.write(t)
	_, problems := protocol.Validate([]byte(source))
	// The model may be newer than the engine. Validating and publishing still warn of it.
	if problems = slices.DeleteFunc(problems, func(p protocol.Problem) bool { return p.Code == protocol.UnknownModel }); len(problems) > 0 {
		return "", blame(problems[0])
	}
	return source, nil
}

func checkText(option, text string) error {
	switch {
	case !utf8.ValidString(text):
		return misfit(option, "the text is not UTF-8")
	case len(strconv.Quote(text)) > protocol.MaxDocumentBytes/2:
		return misfit(option, "%d bytes of text are too many for a document; shorten it", len(text))
	}
	return nil
}

// blame returns an error that names the option which caused a validation problem.
// This way the options need not repeat the language's limits.
func blame(problem protocol.Problem) error {
	for _, source := range []struct{ path, option string }{
		{"/title", "title"}, {"/count", "seats"}, {"/eligibility", "eligibility"}, {"/accept/", "accept"}, {"/reject/", "reject"},
		{"/accept_gte", "accept"}, {"/reject_lt", "reject"}, {"/model", "model"}, {"/assignment_timeout_hours", "deadline_hours"}, {"/claim_hold_minutes", "hold_minutes"},
	} {
		if strings.Contains(problem.Path, source.path) {
			return misfit(source.option, "%s", problem.Message)
		}
	}
	return misfit("instructions", "%s", problem.Message) // nothing else is long enough to overfill a document
}

func (t Template) setSeats(stages []stage, seats []int) error {
	if len(seats) == 0 {
		seats = t.Seats
	}
	if solo := slices.IndexFunc(stages, func(s stage) bool { return s.solo }); solo >= 0 && len(seats) == len(stages)-1 {
		seats = slices.Insert(slices.Clone(seats), solo, 1)
	}
	switch {
	case len(seats) == len(stages):
	case stages[len(stages)-1].escalates:
		return misfit("seats", "%s has %d to %d tiers, not %d; give a number for each, such as 3,1", t.Name, minTiers, maxTiers, len(seats))
	default:
		return misfit("seats", "give one number for each review node of %s (%s), not %d", t.Name, ids(stages), len(seats))
	}
	for i := range stages {
		s := &stages[i]
		switch s.seats = seats[i]; {
		case s.solo && s.seats != 1:
			return misfit("seats", "the node %s of %s always has one seat, not %d", s.id, t.Name, s.seats)
		case s.seats < 1:
			return misfit("seats", "the node %s needs at least one seat, not %d", s.id, s.seats)
		}
	}
	return nil
}

func (t Template) setQuorums(stages []stage, accept, reject []int) error {
	panels := 0
	for i := range stages {
		s := &stages[i]
		if s.solo || s.reducer == "" {
			s.accept, s.reject = 1, 1
			continue
		}
		var acceptErr, rejectErr error
		s.accept, acceptErr = s.quorum("accept", accept, panels)
		s.reject, rejectErr = s.quorum("reject", reject, panels)
		if err := cmp.Or(acceptErr, rejectErr); err != nil {
			return err
		}
		panels++
		if s.scored {
			s.accept = cmp.Or(s.accept, max(defaultAcceptScore, s.reject))
			continue
		}
		if s.accept == 0 {
			s.accept = max(s.seats/2+1, s.seats-cmp.Or(s.reject, s.seats)+1)
		}
		if s.reject == 0 {
			s.reject = s.seats - s.accept + 1
			if s.escalates {
				s.reject = max(s.reject, s.accept)
			}
		}
	}
	option, given := "accept", len(accept)
	if given <= panels {
		option, given = "reject", len(reject)
	}
	switch {
	case given <= panels:
		return nil
	case panels == 0:
		return misfit(option, "one reviewer decides under %s, so there are no votes to count; leave it out", t.Name)
	}
	return misfit(option, "give at most one number for each panel that votes: this has %d, not %d", panels, given)
}

// quorum returns the k that was given for the panel, or 0.
func (s *stage) quorum(option string, given []int, panel int) (int, error) {
	if panel >= len(given) {
		return 0, nil
	}
	switch k := given[panel]; {
	case s.scored && (k <= minScore || k > maxScore):
		return 0, misfit(option, "it bounds the mean score, so it must be from %d to %d, not %d", minScore+1, maxScore, k)
	case !s.scored && (k < 1 || k > s.seats):
		return 0, misfit(option, "it must be from 1 to %d, the seats of %s, not %d", s.seats, s.id, k)
	}
	return given[panel], nil
}

func (t Template) setEligibility(stages []stage, given []string, organizationID func(string) string) error {
	if len(given) == 0 {
		given = []string{"any"}
	}
	if stages[0].hosted {
		stages = stages[1:]
	}
	if len(given) != 1 && len(given) != len(stages) {
		return misfit("eligibility", "give one value for all review nodes of %s, or one for each (%s), not %d", t.Name, ids(stages), len(given))
	}
	for i := range stages {
		value := strings.TrimSpace(given[i%len(given)])
		kind, rest, _ := strings.Cut(value, ":")
		switch rest = strings.TrimSpace(rest); {
		case value == "any":
			stages[i].eligibility = "{rule: any_participant} # anyone with the reviewer role"
		case value == "campaign":
			stages[i].eligibility = "{rule: campaign_reviewers} # the reviewers of the subject's campaign"
		case kind == "org" && rest != "":
			stages[i].eligibility = fmt.Sprintf("{rule: organization_members, organization_id: %q} # members of %.200q", organizationID(rest), rest)
		case kind == "users" && rest != "":
			var users []string
			for id := range strings.SplitSeq(rest, ",") {
				users = append(users, strconv.Quote(strings.TrimSpace(id)))
			}
			stages[i].eligibility = "{rule: named_users, user_ids: [" + strings.Join(users, ", ") + "]}"
		default:
			return misfit("eligibility", "%s is not any, campaign, org:ID-OR-NAME or users:ID,ID", jsondoc.Quote(value))
		}
		if err := checkText("eligibility", value); err != nil {
			return err
		}
	}
	return nil
}

func ids(stages []stage) string {
	var names []string
	for _, s := range stages {
		names = append(names, s.id)
	}
	return strings.Join(names, ", ")
}
