package web

import (
	"bytes"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// converter has no parser for HTML, which therefore stays visible text.
var converter = goldmark.New(
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(without(parser.DefaultBlockParsers(), parser.NewHTMLBlockParser())...),
		parser.WithInlineParsers(without(parser.DefaultInlineParsers(), parser.NewRawHTMLParser())...),
		parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
	)),
	goldmark.WithParserOptions(parser.WithInlineParsers(util.Prioritized(doubleTilde{extension.NewStrikethroughParser()}, 500))),
	goldmark.WithRendererOptions(renderer.WithNodeRenderers(util.Prioritized(extension.NewStrikethroughHTMLRenderer(), 500))),
	goldmark.WithExtensions(extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
)

// doubleTilde strikes out only ~~this~~, because people write one tilde for "about" and in ranges.
type doubleTilde struct{ parser.InlineParser }

func (d doubleTilde) Parse(parent ast.Node, block text.Reader, context parser.Context) ast.Node {
	if line, _ := block.PeekLine(); !bytes.HasPrefix(line, []byte("~~")) {
		return nil
	}
	return d.InlineParser.Parse(parent, block, context)
}

func without(parsers []util.PrioritizedValue, unwanted any) []util.PrioritizedValue {
	return slices.DeleteFunc(parsers, func(p util.PrioritizedValue) bool { return p.Value == unwanted })
}

// markdown renders a user's Markdown as HTML, with a way to see its source. The result loads no
// resources, and links only to http and https URLs.
func markdown(source string) template.HTML {
	if strings.TrimSpace(source) == "" {
		return ""
	}
	raw, verbatim := []byte(source), "<pre dir=\"auto\">\n"+template.HTMLEscapeString(source)+"</pre>"
	document := converter.Parser().Parse(text.NewReader(raw))
	tame(document, raw)
	// The output is bounded, because one long link reference that is used many times would otherwise make it
	// huge.
	html := &boundedBuffer{left: 32*len(raw) + 1024}
	if err := converter.Renderer().Render(html, raw, document); err != nil {
		return template.HTML(verbatim)
	}
	return template.HTML(html.written.String() + `<details class="source"><summary>Source</summary>` + verbatim + "</details>")
}

// tame turns images into links and unsafe links into text, puts headings below the page's own, and gives
// each block the direction of its text.
func tame(parent ast.Node, source []byte) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		tame(node, source)
		if node.Type() == ast.TypeBlock && parent.Kind() == ast.KindDocument {
			node.SetAttributeString("dir", []byte("auto"))
		}
		switch n := node.(type) {
		case *ast.Heading:
			n.Level = min(n.Level+2, 6)
		case *ast.Image:
			n.InsertBefore(n, n.FirstChild(), ast.NewString([]byte("Image: ")))
			node = relink(n, n.Destination)
		case *ast.Link:
			node = relink(n, n.Destination)
		case *ast.AutoLink:
			n.AppendChild(n, ast.NewString(n.Label(source)))
			node = relink(n, n.URL(source))
		}
	}
}

// relink replaces a node with a link that opens beside the review, or with its text and address.
func relink(node ast.Node, destination []byte) ast.Node {
	var replacement ast.Node = ast.NewTextBlock()
	if webURL(string(destination)) {
		link := ast.NewLink()
		link.Destination = destination
		link.SetAttributeString("target", []byte("_blank"))
		link.SetAttributeString("rel", []byte("noreferrer"))
		replacement = link
	} else if node.Kind() != ast.KindAutoLink {
		for _, part := range [][]byte{[]byte(" ("), destination, []byte(")")} {
			node.AppendChild(node, ast.NewString(part))
		}
	}
	for node.HasChildren() {
		replacement.AppendChild(replacement, node.FirstChild())
	}
	node.Parent().ReplaceChild(node.Parent(), node, replacement)
	return replacement
}

type boundedBuffer struct {
	written bytes.Buffer
	left    int
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.left -= len(p); b.left < 0 {
		return 0, io.ErrShortWrite
	}
	return b.written.Write(p)
}
