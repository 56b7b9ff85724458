// Package docs_test checks the manual.
package docs_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

// scan returns the targets of a page's links and images, and its anchors as GitHub names them.
func scan(source []byte) (links, anchors []string) {
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	repeats := map[string]int{}
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			links = append(links, string(node.Destination))
		case *ast.Image:
			links = append(links, string(node.Destination))
		case *ast.Heading:
			name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(node.Lines().Value(source))), ""), " ", "-")
			anchor := name
			if repeats[name] > 0 {
				anchor = fmt.Sprintf("%s-%d", name, repeats[name])
			}
			repeats[name]++
			anchors = append(anchors, anchor)
		}
		return ast.WalkContinue, nil
	})
	return links, anchors
}

// brokenLinks returns the page's relative links that lead to no file, or to no heading in it.
func brokenLinks(t *testing.T, root fs.FS, page string) (broken []string) {
	t.Helper()
	source, err := fs.ReadFile(root, page)
	if err != nil {
		t.Fatal(err)
	}
	links, _ := scan(source)
	for _, link := range links {
		if target, err := url.Parse(link); err != nil || !target.IsAbs() && !resolves(root, page, target) {
			broken = append(broken, link)
		}
	}
	return broken
}

func resolves(root fs.FS, page string, target *url.URL) bool {
	if target.Path != "" {
		page = path.Join(path.Dir(page), target.Path)
	}
	if target.Fragment == "" {
		_, err := fs.Stat(root, page)
		return err == nil
	}
	source, err := fs.ReadFile(root, page)
	_, anchors := scan(source)
	return err == nil && slices.Contains(anchors, target.Fragment)
}

func TestEveryLinkResolves(t *testing.T) {
	root := os.DirFS("..")
	pages, err := fs.Glob(root, "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	for _, page := range append(pages, "README.md") {
		for _, link := range brokenLinks(t, root, page) {
			t.Errorf("%s: %s leads nowhere", page, link)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	root := fstest.MapFS{
		"docs/a.md": {Data: []byte("# A\n\n[ok](#a) [ok](b.md#whats-in-it) [ok](b.md#whats-in-it-1) [ok](../docs) [ok](https://example.org/x)\n\n" +
			"| Bad |\n|---|\n| [x](c.md) [x](#b) [x](b.md#comment) ![x](a.png) |\n")},
		"docs/b.md": {Data: []byte("# What's in `it`\n\n```sh\n# comment\n```\n\n## What's in it\n")},
	}
	if got, want := brokenLinks(t, root, "docs/a.md"), []string{"c.md", "#b", "b.md#comment", "a.png"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
