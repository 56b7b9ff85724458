package main

import (
	"fmt"

	"github.com/assize/assize/bench/panel"
)

const commandsPerProcess = 1 + 2*panel.Seats

var votes = []struct {
	verdicts [panel.Seats]string
	outcome  string
}{
	{[...]string{"pass", "pass", "pass"}, "accept"},
	{[...]string{"pass", "fail", "pass"}, "accept"},
	{[...]string{"fail", "pass", "fail"}, "reject"},
	{[...]string{"pass", "fail", "uncertain"}, "unresolved"},
}

func claim(i int) panel.Claim { return panel.Claim{Reviewer: fmt.Sprint("usr_", i)} }

// response is about 400 bytes as JSON.
func response(i int, verdict string) panel.Response {
	return panel.Response{
		Reviewer: claim(i).Reviewer,
		Verdict:  verdict,
		Rationale: "I compared every field of the extracted record with the cited source: reagents, " +
			"solvent, temperature, time and yield. The second table and its footnote bear on all five.",
		Citations: []panel.Citation{{
			URI:   "artifact:source/paper.pdf#page=4",
			Quote: "The mixture was stirred at 80 C for 12 h to give the product in 74% yield.",
		}},
		Confidence: 0.85,
	}
}
