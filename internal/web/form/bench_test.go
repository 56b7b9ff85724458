package form_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/web/form"
)

// members returns the inside of a JSON object with the keys p0, p1 and so on, each with this value.
func members(count int, value string) string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf(`"p%d":%s`, i, value)
	}
	return strings.Join(list, ",")
}

func bundleOf(schema string) *v1.Bundle {
	return &v1.Bundle{Rubric: &v1.Rubric{ResponseSchemaJson: schema}}
}

func BenchmarkWideForm(b *testing.B) {
	for _, count := range []int{2_000, 20_000} {
		for name, schema := range map[string]string{
			"properties": `{"properties":{` + members(count, `{}`) + `}}`,
			"anchors":    `{"properties":{` + members(count/4, `{"$ref":"#a"}`) + `},"$defs":{"a":{"$anchor":"a"}}}`,
			"paths":      `{"properties":{` + members(count/4, `{"$ref":"#/$defs/a"}`) + `},"$defs":{` + members(count/4, `{}`) + `,"a":{}}}`,
		} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				draft := &v1.Draft{ResponseJson: "{" + members(count, "1") + "}"}
				for b.Loop() {
					form.Restore(bundleOf(schema), draft)
				}
			})
		}
	}
}
