package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// titleWidth is the maximum width of user-supplied text in a table cell.
const titleWidth = 48

func title(text string) string { return console.Shorten(text, titleWidth) }

// fromWord is the inverse of events.Word. It returns the unspecified value for "".
func fromWord[E interface {
	~int32
	protoreflect.Enum
}](text string) E {
	var value E
	values := value.Descriptor().Values()
	prefix := strings.TrimSuffix(string(values.ByNumber(0).Name()), "UNSPECIFIED")
	if known := values.ByName(protoreflect.Name(prefix + strings.ToUpper(text))); known != nil {
		value = E(known.Number())
	}
	return value
}

// formatTime returns a time in the user's time zone, or "" if t is nil.
func formatTime(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format("2006-01-02 15:04:05 MST")
}

// timeLeft is the time until t, in its two largest units.
func timeLeft(t *timestamppb.Timestamp) string {
	return formatDuration(time.Until(t.AsTime()))
}

func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute)
	case d > 0:
		return fmt.Sprintf("%dm %ds", d/time.Minute, d%time.Minute/time.Second)
	}
	return "due"
}

type integer interface{ int | int64 | uint32 | uint64 }

func number[N integer](n N) string { return fmt.Sprint(n) }

// textIf returns text if the condition holds, and "" otherwise.
func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// joinNonEmpty joins the parts that are not empty.
func joinNonEmpty(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// A catalogEntry is a published protocol, skill version or contract.
type catalogEntry interface {
	GetPublisherUserId() string
	GetCreatedAt() *timestamppb.Timestamp
	GetYankedAt() *timestamppb.Timestamp
}

// printCatalogEntry prints the given names and values, followed by those that every catalog entry has.
func printCatalogEntry(out *console.Console, entry catalogEntry, fields ...string) {
	out.Fields(append(fields,
		"Publisher", entry.GetPublisherUserId(), "Published", formatTime(entry.GetCreatedAt()), "Yanked", formatTime(entry.GetYankedAt()))...)
}

// yankedSuffix returns the text that follows the name of a yanked entry in a list.
func yankedSuffix(entry catalogEntry) string { return textIf(entry.GetYankedAt() != nil, " (yanked)") }

// inline is a message as one line of JSON, or "" if there is none.
func inline(message proto.Message) string {
	if !message.ProtoReflect().IsValid() {
		return ""
	}
	text := protojson.MarshalOptions{UseProtoNames: true}.Format(message)
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		return text
	}
	return compact.String()
}

// flatWidth is the longest list or object that indented keeps on one line.
const flatWidth = 72

// indented lays JSON out for reading, with the keys in their order.
func indented(jsonText string) string {
	value, problems := jsondoc.ParseJSON([]byte(jsonText))
	if len(problems) > 0 {
		return jsonText
	}
	return layOut(value, "\n")
}

func layOut(value *jsondoc.Value, newline string) string {
	flat := string(value.JSON())
	if len(flat) <= flatWidth || len(value.Items)+len(value.Members) == 0 {
		return flat
	}
	inner := newline + "  "
	var parts []string
	for _, item := range value.Items {
		parts = append(parts, layOut(item, inner))
	}
	for _, member := range value.Members {
		key := jsondoc.Value{Kind: jsondoc.String, Text: member.Key}
		parts = append(parts, string(key.JSON())+": "+layOut(member.Value, inner))
	}
	return flat[:1] + inner + strings.Join(parts, ","+inner) + newline + flat[len(flat)-1:]
}
