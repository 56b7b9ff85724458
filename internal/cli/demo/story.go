package demo

const (
	ana        = "usr_demo000ana"
	ben        = "usr_demo000ben"
	cy         = "usr_demo0000cy"
	dee        = "usr_demo000dee"
	sam        = "usr_demo000sam"
	campaignID = "cmp_demosummaries"

	// PanelNode is the node on which the demo leaves a seat open.
	PanelNode  = "panel"
	expertNode = "expert"
)

var people = []struct{ id, name, role string }{
	{ana, "ana", "reviewer"},
	{ben, "ben", "reviewer"},
	{cy, "cy", "reviewer"},
	{dee, "dee", "reviewer"},
	{sam, "sam", "submitter"},
}

// story is a subject and the reviews that the demo gives it.
type story struct {
	title, body string
	reviews     []review
}

type review struct{ node, user, verdict, rationale string }

var decided = story{
	title: "Summary of a note on library hours",
	body: `Source: In the six months after the library began to open on Sundays, loans rose by 12%.
A new school opened next door in the same period.

Summary: Opening on Sundays raised the library's loans by 12%.`,
	reviews: []review{
		{PanelNode, ana, "pass", "The figure and the period match the source."},
		{PanelNode, ben, "fail", "The source says that loans rose afterwards, not that Sundays raised them."},
		{PanelNode, cy, "uncertain", "The cause is hinted at, but the school muddies it."},
		{expertNode, dee, "fail", "The summary states a cause that the source does not, and drops the other explanation."},
	},
}

var open = story{
	title: "Summary of a note on a battery",
	body: `Source: With the screen dimmed, the new battery lasted up to 14 hours in our tests.
The median was 9 hours.

Summary: The new battery lasts 14 hours.`,
	reviews: []review{
		{PanelNode, ana, "pass", "Fourteen hours is in the source."},
		{PanelNode, ben, "fail", "Fourteen hours is the best case; the median was nine."},
	},
}
