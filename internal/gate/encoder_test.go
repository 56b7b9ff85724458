package gate

import (
	"bytes"
	"encoding/json"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
)

func TestAResponseSchemaKeepsItsAuthorsOrder(t *testing.T) {
	t.Parallel()
	const schema = `{"z":"<&>","a":1}`
	rubric := &v1.Rubric{ResponseSchema: new(structpb.Struct), ResponseSchemaJson: schema}
	for forms, want := range map[SchemaForms]string{
		SchemaAsObject:        `{"bundle":{"rubric":{"response_schema":` + schema + `}}}`,
		SchemaAsObjectAndText: `{"bundle":{"rubric":{"response_schema_json":"{\"z\":\"<&>\",\"a\":1}","response_schema":` + schema + `}}}`,
	} {
		encoder := NewResponseEncoder(forms)
		for range 2 { // the second time reads the cache
			var got bytes.Buffer
			text, err := encoder.Encode(&v1.ClaimReviewResponse{Bundle: &v1.Bundle{Rubric: rubric}})
			if err != nil || json.Compact(&got, text) != nil || got.String() != want {
				t.Errorf("got %s (%v), want %s", text, err, want)
			}
		}
	}
	if rubric.ResponseSchema == nil || rubric.ResponseSchemaJson != schema {
		t.Error("the shared rubric was changed")
	}
}
