package web

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Limits on the text that a page previews: for one material, and for all of them together.
const (
	maxPreviewBytes = 64 << 10
	maxPageBytes    = 512 << 10
)

// preview is a material as it is shown in place.
type preview struct {
	*v1.Material
	// As is "markdown", "json", "text", "image", "pdf", or empty for a link alone.
	As, Text string
	Cut      bool
	// NotText means that bytes which are not UTF-8 text are shown as the replacement character.
	NotText bool
	Failure string
}

func previewKind(mediaType string) string {
	name, _, _ := mime.ParseMediaType(mediaType) // what cannot be parsed is a download
	switch {
	case name == "text/markdown":
		return "markdown"
	case name == "application/json", strings.HasSuffix(name, "+json"):
		return "json"
	case strings.HasPrefix(name, "text/"), slices.Contains([]string{"application/yaml", "application/xml", "application/x-ndjson", "application/jsonl"}, name):
		return "text"
	case slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp"}, name):
		return "image"
	case name == "application/pdf":
		return "pdf"
	}
	return ""
}

// previews reads the start of each text. A material that cannot be read does not keep the page from opening.
func (s *site) previews(r *http.Request, materials []*v1.Material) []preview {
	previews, left := make([]preview, len(materials)), maxPageBytes
	for i, m := range materials {
		p := &previews[i]
		if p.Material = m; m.Url != "" {
			continue
		}
		if p.As = previewKind(m.MediaType); p.isText() && left <= 0 {
			p.As = ""
		}
		if err := s.readPreview(r.Context(), p); err != nil {
			_, p.Failure = s.explain(r, err)
		}
		left -= len(p.Text)
	}
	return previews
}

func (p *preview) isText() bool { return p.As != "" && p.As != "image" && p.As != "pdf" }

// readPreview finds out whether a material is still there, and reads it if it is text.
func (s *site) readPreview(ctx context.Context, p *preview) error {
	_, content, err := s.read.OpenMaterial(ctx, p.Uri)
	if err != nil {
		return err
	}
	defer content.Close()
	if !p.isText() {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), maxPreviewBytes+utf8.UTFMax))
	if p.Cut = len(text) > maxPreviewBytes; p.Cut {
		end := maxPreviewBytes
		for end > maxPreviewBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end]
	}
	p.NotText = !utf8.Valid(text) || slices.Contains(text, 0)
	text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	if p.As == "json" {
		var indented bytes.Buffer
		// jsondoc bounds the depth, and with it the indentation.
		if value, _ := jsondoc.ParseJSON(text); value != nil && json.Indent(&indented, text, "", "  ") == nil && indented.Len() <= maxPageBytes {
			text = indented.Bytes()
		}
	}
	p.Text = string(text)
	return err
}

func (s *site) material(w http.ResponseWriter, r *http.Request) error {
	m, content, err := s.read.OpenMaterial(r.Context(), r.FormValue("uri"))
	if err != nil {
		return err
	}
	defer content.Close()
	material.Serve(w, r, m, content)
	return nil
}
