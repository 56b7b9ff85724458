package protocol_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/assize/assize/internal/protocol"
)

// wideProtocol returns a protocol whose two response schemas have nearly count properties
// together, since one schema may have only half of a document's subschemas.
func wideProtocol(count int, property func(i int) string) []byte {
	var nodes []string
	for _, node := range [][2]string{{"first", ""}, {"second", `"first"`}} {
		id, prior := node[0], node[1]
		var properties strings.Builder
		for i := range count/2 - 3 {
			fmt.Fprintf(&properties, `,"%s":%s`, strconv.FormatInt(int64(i), 36), property(i))
		}
		nodes = append(nodes, fmt.Sprintf(`{"id":%q,"type":"review",
			"reviewers":{"kind":"human","count":1,"independent":true,"eligibility":{"rule":"any_participant"}},
			"visibility":{"prior_nodes":[%s],"stage_evidence":false,"hidden":[]},
			"rubric":{"instructions_md":"Judge it.","rationale":"optional","citations":{"min_items":0},"confidence":"optional",
			"response_schema":{"type":"object","required":["worked"],"properties":{"worked":{"type":"boolean"}%s}}}}`, id, prior, &properties))
	}
	return fmt.Appendf(nil, `{"version":"tfp.review/v0.1","purpose":"acceptance","title":"Wide","subject_kind":"submission",
		"nodes":[%s,{"id":"decision","type":"reduce","inputs":["second"],"op":"k_of_n","config":{"field":"worked",
		"accept":{"predicate":{"op":"eq","value":true},"k":1},"reject":{"predicate":{"op":"eq","value":false},"k":1}}}],
		"output":"decision","policy":{"assignment_timeout_hours":72}}`, strings.Join(nodes, ","))
}

func BenchmarkWideSchema(b *testing.B) {
	empty := func(int) string { return "{}" }
	distinct := func(i int) string { return fmt.Sprintf(`{"const":%d}`, i) }
	for _, c := range []struct {
		name   string
		source []byte
	}{
		{"2000", wideProtocol(2_000, empty)}, {"20000", wideProtocol(20_000, empty)},
		{"1000 distinct", wideProtocol(1_000, distinct)}, {"10000 distinct", wideProtocol(10_000, distinct)},
	} {
		for format, source := range map[string][]byte{"JSON": c.source, "YAML": append([]byte("# YAML\n"), c.source...)} {
			b.Run("validate "+format+"/"+c.name, func(b *testing.B) {
				for b.Loop() {
					if p, problems := protocol.Validate(source); p == nil {
						b.Fatal(problems)
					}
				}
			})
		}
		b.Run("load/"+c.name, func(b *testing.B) {
			for b.Loop() {
				if _, err := protocol.Load(c.source); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRegexFormat(b *testing.B) {
	p, problems := protocol.Validate(withSchema(b, "{format: regex}", ""))
	if p == nil {
		b.Fatal(problems)
	}
	for name, part := range map[string]string{"wide ranges": "[B-\U0001E942]", "Unicode classes": `\pL`} {
		for _, size := range []int{1_200, 12_000} {
			answer := fmt.Sprintf(`"(?i)%s"`, strings.Repeat(strings.ReplaceAll(part, `\`, `\\`), size/len(part)))
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					if problems := check(b, p, answer); len(problems) > 0 {
						b.Fatal(problems)
					}
				}
			})
		}
	}
}
