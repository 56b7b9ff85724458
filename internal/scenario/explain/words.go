package explain

import (
	"fmt"
	"strings"

	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/quote"
)

func summary(p *protocol.Protocol) string {
	return fmt.Sprintf("The outcome is that of %s. Each review node has %s from its opening, or the process ends inconclusive. A claim keeps its seat for %.0f minutes.",
		p.Output, quote.Count(int(p.Deadline.Hours()), "hour"), p.Hold.Minutes())
}

func describe(p *protocol.Protocol, n *protocol.Node, seen [skipped]bool) Node {
	node := Node{ID: n.ID, Title: n.Title}
	if n.When != nil {
		node.Words = append(node.Words, fmt.Sprintf("Runs only if %s is %s.", n.When.Node, n.When.Outcome))
	}
	if n.Review != nil {
		node.Words = append(node.Words, reviewWords(n.Review)...)
		return node
	}
	words, rules := reduceWords(p, n)
	node.Words = append(node.Words, words)
	for as, when := range rules {
		node.Rules = append(node.Rules, Rule{outcomes[as], when, seen[as]})
	}
	return node
}

func reviewWords(r *protocol.Review) []string {
	who := "a hosted model"
	if !r.Hosted {
		who = map[protocol.Rule]string{
			protocol.AnyParticipant:      "any reviewer",
			protocol.CampaignReviewers:   "the campaign's reviewers",
			protocol.OrganizationMembers: "members of " + r.Eligibility.OrganizationID,
			protocol.NamedUsers:          quote.Count(len(r.Eligibility.UserIDs), "named user"),
		}[r.Eligibility.Rule]
	}
	words := []string{fmt.Sprintf("%s, for %s.", quote.Count(r.Count, "seat"), who)}
	for _, fact := range []struct {
		holds bool
		words string
	}{
		{r.ExcludeSubmitter, "The submitter may not sit."},
		{r.ExcludeSubmitterOrganization, "Nobody of the submitter's organization may sit."},
		{r.Count > 1 && r.Independent, "They do not see each other's reports."},
		{r.Count > 1 && !r.Independent, "Later reviewers see the earlier reports."},
		{len(r.PriorNodes) > 0, "They read " + strings.Join(r.PriorNodes, ", ") + "."},
		{r.StageEvidence, "They see the evidence of earlier stages."},
		{len(r.Hidden) > 0, "Hidden from them: " + strings.ReplaceAll(strings.Join(r.Hidden, ", "), "_", " ") + "."},
	} {
		if fact.holds {
			words = append(words, fact.words)
		}
	}
	return words
}

func reduceWords(p *protocol.Protocol, n *protocol.Node) (words string, rules [skipped]string) {
	r := n.Reduce
	if r.Op == protocol.Coalesce {
		return "Takes the first to accept or reject of " + strings.Join(r.Inputs, ", ") + ".",
			[skipped]string{"that one accepts", "that one rejects", "each is unresolved or skipped"}
	}
	input := p.Node(r.Inputs[0])
	seats := input.Review.Count
	if r.Op == protocol.KOfN {
		words = quote.Sprintf("Counts %q in the answers of %s.", r.Field, input.ID)
		for as, q := range []protocol.Quorum{r.Accept, r.Reject} {
			rules[as] = fmt.Sprintf("at least %d of %d answer %s", q.K, seats, strings.Join(q.Values, " or "))
		}
		rules[unresolved] = "neither side has enough"
	} else {
		words = quote.Sprintf("Takes the %s of %q in the answers of %s.", r.Aggregate, r.Field, input.ID)
		high, low := protocol.Decimal(r.AcceptGTE), protocol.Decimal(r.RejectLT)
		rules = [skipped]string{"it is at least " + high, "it is below " + low, "it is at least " + low + " and below " + high}
	}
	if input.When != nil && (n.When == nil || *n.When != *input.When) {
		rules[unresolved] += ", or " + input.ID + " is skipped"
	}
	return words, rules
}
