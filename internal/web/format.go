package web

import (
	"crypto/rand"
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/web/form"
)

var functions = template.FuncMap{
	"markdown": markdown, "sentence": sentence, "humanize": form.Humanize, "bytes": humanize.IBytes,
	"webURL": webURL, "reviewURL": reviewURL, "materialURL": materialURL, "word": events.Word, "left": left,
	"verdict": verdict, "percent": percent, "rate": rate, "took": took, "count": count[uint64], "twoPlaces": twoPlaces, "fate": aggregate.Fate,
	"random": rand.Text, "settledFate": aggregate.SettledFate, "retryURL": retryURL, "exactly": exactly, "nodeTitle": nodeTitle, "stamp": timestamppb.New,
	"count32": count[uint32], "countOf": countOf[uint32], "lengthOf": countOf[int], "share": shareOf,
	"meaning": func(verdict string) string { return verdictMeanings[verdict] },
	"minutes": func(n uint32) string { return duration(time.Duration(n) * time.Minute) },
	"seconds": func(now time.Time, until *timestamppb.Timestamp) int { return int(until.AsTime().Sub(now).Seconds()) },
}

func sentence(text string) string {
	text = strings.TrimSpace(text)
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	if !strings.HasSuffix(text, ".") && !strings.HasSuffix(text, "?") {
		text += "."
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// webURL reports whether an address may be a link.
func webURL(address string) bool {
	scheme, _, found := strings.Cut(address, "://")
	return found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https"))
}

func reviewURL(assignment *v1.Assignment) string {
	return "/reviews/" + assignment.ProcessId + "/" + assignment.Id
}

func materialURL(uri string) string { return "/reviews/material?uri=" + url.QueryEscape(uri) }

// ending is a process, or a row of a ranking.
type ending interface {
	GetStatus() ev.ProcessStatus
	GetOutcome() ev.Outcome
}

// verdict is a process in one word: its outcome if it completed, and otherwise its status.
func verdict(process ending) string {
	if process.GetStatus() == aggregate.Completed {
		return events.Word(process.GetOutcome())
	}
	return events.Word(process.GetStatus())
}

// verdictMeanings explains the two verdicts that are easily confused.
var verdictMeanings = map[string]string{
	"unresolved":   "The reviews were finished, and the rules neither accepted nor rejected.",
	"inconclusive": "It ended before its reviews were finished.",
}
