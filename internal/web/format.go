package web

import (
	"crypto/rand"
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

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
	"minutes": func(n uint32) string { return length(time.Duration(n) * time.Minute) },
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

func left(now time.Time, until *timestamppb.Timestamp) string { return length(until.AsTime().Sub(now)) }

// length formats a duration. It rounds down, so that nobody counts on time that they do not have.
func length(d time.Duration) string {
	hours, minutes := int(d.Hours()), int(d.Minutes())%60
	switch {
	case hours >= 48:
		return fmt.Sprintf("%d days", hours/24)
	case hours > 0 && minutes > 0:
		return fmt.Sprintf("%d h %d min", hours, minutes)
	case hours > 0:
		return fmt.Sprintf("%d h", hours)
	case minutes > 0:
		return fmt.Sprintf("%d min", minutes)
	}
	return "under 1 min"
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
