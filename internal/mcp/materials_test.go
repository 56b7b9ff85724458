package mcp_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/assize/assize/internal/server/servertest"
)

type reading struct {
	Text        *string
	Note        string
	NextOffset  int    `json:"next_offset"`
	DownloadURL string `json:"download_url"`
}

func TestTextComesInPagesOfWholeCharacters(t *testing.T) {
	e, want := Start(t), strings.Repeat("é€😀.", 10_000)
	begin(e, e.Upload("long.txt", "text/plain; charset=utf-8", []byte("\uFEFF"+want)))
	ana := connect(t, e, "ana")
	_, uris := ana.claim()
	var pages []string
	for offset, more := 0, true; more; more = offset > 0 {
		page := parse[reading](t, ana.call("read_material", `{"uri":%q,"offset":%d}`, uris["long.txt"], offset))
		pages, offset = append(pages, *page.Text), page.NextOffset
	}
	if len(pages) != 4 || strings.Join(pages, "") != want {
		t.Errorf("%d pages do not add up to the text", len(pages))
	}
	ana.refused("read_material", fmt.Sprintf(`{"uri":%q,"offset":4}`, uris["long.txt"]), "inside a character")
	ana.refused("read_material", fmt.Sprintf(`{"uri":%q,"offset":999999}`, uris["long.txt"]), "past the end")
}

func TestAnImageIsAnImageAndAnythingElseALink(t *testing.T) {
	e := Start(t)
	files := map[string][]byte{"a.png": []byte("\x89PNG"), "a.pdf": []byte("%PDF"), "big.png": make([]byte, 3<<20+1), "wide.txt": []byte("\xff\xfea\x00")}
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
		e.Upload("big.txt", "text/plain", make([]byte, 3<<20+1)))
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
	_, err := read(ana, "big.txt")
	holds(t, fmt.Sprint(err), "too_large: ", "read_material")

	ana.call("decline_review", `{%s,"reason":"Busy."}`, ids)
	for _, outsider := range []agent{ana, ben} {
		result, refusal := outsider.try("read_material", fmt.Sprintf(`{"uri":%q}`, uris["a.json"]))
		if _, err := read(outsider, "a.json"); !result.IsError || err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("without a claim, the tool gave %s and the resource %v", refusal, err)
		}
	}
}
