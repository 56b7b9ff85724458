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
	Failure  string
}

func previewKind(mediaType string) string {
	name, _, _ := mime.ParseMediaType(mediaType) // what cannot be parsed is a download
	switch {
	case name == "text/markdown":
		return "markdown"
	case name == "application/json", strings.HasSuffix(name, "+json"):
		return "json"
	case strings.HasPrefix(name, "text/"), slices.Contains([]string{"application/yaml", "application/xml", "application/x-ndjson"}, name):
		return "text"
	case slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp"}, name):
		return "image"
	case name == "application/pdf":
		return "pdf"
	}
	return ""
}

// previews reads the start of each text. One that cannot be read does not keep the page from opening.
func (s *site) previews(r *http.Request, materials []*v1.Material) []preview {
	previews, left := make([]preview, len(materials)), maxPageBytes
	for i, m := range materials {
		p := &previews[i]
		if p.Material = m; m.Url != "" {
			continue
		}
		if p.As = previewKind(m.MediaType); p.As == "" || p.As == "image" || p.As == "pdf" {
			continue
		}
		if left <= 0 {
			p.As = ""
		} else if err := s.readText(r.Context(), p); err != nil {
			_, p.Failure = s.explain(r, err)
		}
		left -= len(p.Text)
	}
	return previews
}

func (s *site) readText(ctx context.Context, p *preview) error {
	_, content, err := s.read.OpenMaterial(ctx, p.Uri)
	if err != nil {
		return err
	}
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(content, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxPreviewBytes+1))
	if p.Cut = len(text) > maxPreviewBytes; p.Cut {
		text = bytes.ToValidUTF8(text[:maxPreviewBytes], nil)
	}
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
