package mcp_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	ev "github.com/assize/assize/gen/assize/events/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

type reading struct {
	Text        *string
	Note        string
	Format      string
	NextOffset  int    `json:"next_offset"`
	DownloadURL string `json:"download_url"`
}

// readAll follows next_offset to the end. Each page but the last must start by saying that there is more.
func (a agent) readAll(uri string) (pages []string, format string) {
	a.t.Helper()
	for offset, more := 0, true; more; more = offset > 0 {
		text := a.call("read_material", `{"uri":%q,"offset":%d}`, uri, offset)
		page := parse[reading](a.t, text)
		if strings.HasPrefix(text, `{"action_required":"This text is incomplete`) != (page.NextOffset > 0) || page.Text == nil {
			a.t.Fatalf("a page with the next offset %d is %.300s", page.NextOffset, text)
		}
		pages, offset, format = append(pages, *page.Text), page.NextOffset, page.Format
	}
	return pages, format
}

func TestTextComesInPagesOfWholeLinesOrCharacters(t *testing.T) {
	t.Parallel()
	e := Start(t)
	texts := map[string]string{
		"wide": strings.Repeat("é€😀.", 10_000), "lines": strings.Repeat("A line of a paper.\r\n", 3000), "empty": "",
		"marks": strings.Repeat("\uFEFF", 9000), strings.Repeat("<", 255): strings.Repeat("\x00<\u2028", 4000),
	}
	var artifacts []*ev.Artifact
	for key, text := range texts {
		artifacts = append(artifacts, e.Upload(key, "text/plain; charset=utf-8", []byte("\uFEFF"+text)))
	}
	begin(e, artifacts...)
	ana := connect(t, e, "ana")
	_, uris := ana.claim()
	for key, want := range texts {
		pages, _ := ana.readAll(uris[key])
		if strings.Join(pages, "") != want || len(pages) > 11 {
			t.Errorf("%.10s: %d pages do not add up to the text, or are too many", key, len(pages))
		}
		if key == "lines" && slices.ContainsFunc(pages, func(page string) bool { return !strings.HasSuffix(page, "\n") }) {
			t.Error("a page ends inside a line")
		}
	}
	ana.refused("read_material", fmt.Sprintf(`{"uri":%q,"offset":4}`, uris["wide"]), "inside a character")
	ana.refused("read_material", fmt.Sprintf(`{"uri":%q,"offset":999999}`, uris["wide"]), "past the end")
}

func TestAnImageIsAnImageAndAnythingElseALink(t *testing.T) {
	e := Start(t)
	files := map[string][]byte{"a.png": bytes.Repeat([]byte("\x89PNG"), 50_000), "a.pdf": []byte("%PDF"), "big.png": make([]byte, 3<<20+1), "wide.txt": []byte("\xff\xfea\x00")}
	begin(e, e.Upload("a.png", "image/png", files["a.png"]), e.Upload("a.pdf", "application/pdf", files["a.pdf"]),
		e.Upload("big.png", "image/png", files["big.png"]), e.Upload("wide.txt", "text/plain", files["wide.txt"]))
	ana := connect(t, e, "ana")
	_, uris := ana.claim()
	for key, want := range files {
		result, text := ana.try("read_material", fmt.Sprintf(`{"uri":%q}`, uris[key]))
		shown := parse[reading](t, text)
		image, inline := result.Content[len(result.Content)-1].(*sdk.ImageContent)
		if inline != (key == "a.png") || inline != (shown.Note == "") || shown.Text != nil || (inline && !bytes.Equal(image.Data, want)) {
			t.Errorf("%s came as %s in %d parts", key, text, len(result.Content))
		}
		if inline != (result.StructuredContent == nil) {
			t.Errorf("%s has the structured content %v, beside which clients drop an image", key, result.StructuredContent)
		}
		response, err := http.Get(shown.DownloadURL)
		if err != nil {
			t.Fatal(err)
		}
		if got := Must(io.ReadAll(response.Body))(t); !bytes.Equal(got, want) {
			t.Errorf("the link to %s gave %.100q", key, got)
		}
		_ = response.Body.Close()
	}
	if result, text := ana.try("read_material", fmt.Sprintf(`{"uri":%q,"link_only":true}`, uris["a.png"])); len(result.Content) != 1 || parse[reading](t, text).DownloadURL == "" {
		t.Errorf("link_only gave %s in %d parts", text, len(result.Content))
	}
}

func TestResourcesArePrivateBoundedAndTheHoldersOnly(t *testing.T) {
	e := Start(t)
	begin(e, e.Upload("a.json", "application/ld+json", []byte("{}")), e.Upload("a.pdf", "application/pdf", []byte("%PDF")),
		e.Upload("big.txt", "text/plain", make([]byte, 6<<10)), e.Upload("big.pdf", "application/pdf", make([]byte, 3<<20+1)))
	ana, ben := connect(t, e, "ana"), connect(t, e, "ben")
	ids, uris := ana.claim()
	read := func(a agent, key string) (*sdk.ReadResourceResult, error) {
		return a.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: uris[key]})
	}
	if got := Must(read(ana, "a.json"))(t); got.CacheScope != "private" || got.Contents[0].Text != "{}" {
		t.Errorf("got %+v with the cache scope %q", got.Contents[0], got.CacheScope)
	}
	if got := Must(read(ana, "a.pdf"))(t).Contents[0]; string(got.Blob) != "%PDF" || got.MIMEType != "application/pdf" {
		t.Errorf("got %+v", got)
	}
	for _, key := range []string{"big.txt", "big.pdf"} {
		_, err := read(ana, key)
		holds(t, fmt.Sprint(err), "too_large: ", "read_material")
	}

	ana.call("decline_review", `{%s,"reason":"Busy."}`, ids)
	for _, outsider := range []agent{ana, ben} {
		result, refusal := outsider.try("read_material", fmt.Sprintf(`{"uri":%q}`, uris["a.json"]))
		if _, err := read(outsider, "a.json"); !result.IsError || err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("without a claim, the tool gave %s and the resource %v", refusal, err)
		}
	}
}
