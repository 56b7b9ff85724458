package cli

import (
	"cmp"
	"mime"
	"path/filepath"
	"slices"
	"strings"
)

// mediaTypes takes precedence over the operating system's table, so that a file gets the
// same media type on every machine.
var mediaTypes = map[string]string{
	".md": "text/markdown", ".markdown": "text/markdown", ".txt": "text/plain", ".log": "text/plain",
	".csv": "text/csv", ".tsv": "text/tab-separated-values", ".html": "text/html", ".htm": "text/html", ".tex": "text/x-tex",
	".json": "application/json", ".jsonl": "application/jsonl", ".yaml": "application/yaml", ".yml": "application/yaml",
	".xml": "application/xml", ".pdf": "application/pdf", ".zip": "application/zip", ".gz": "application/gzip",
	".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp",
	".avif": "image/avif", ".svg": "image/svg+xml",
}

// sourceExtensions are those of source code and its like. They are plain text, although a system's table
// lacks most of them and takes some for other things, such as .ts for video.
var sourceExtensions = strings.Fields(`
	.r .rmd .qmd .rnw .py .pyi .jl .m .do .sas .sps .stan .sage .sql
	.lean .v .thy .agda .idr .hs .ml .mli .fs .smt2 .tla .dfy .mm .lisp .el .scm .rkt .clj .erl .ex .exs
	.c .h .cc .cpp .cxx .hpp .cu .cs .go .rs .zig .java .kt .scala .swift .dart .f .f90 .f95 .asm .s .sv .vhd .sol
	.js .mjs .jsx .ts .tsx .vue .css .scss .php .rb .pl .lua .sh .bash .zsh .ps1 .bat
	.bib .sty .cls .typ .rst .adoc .org .ris .nbib .toml .ini .cfg .proto .cmake .mk .nix .tf .diff .patch`)

// mediaTypeOf returns the media type for the first of the names whose extension is known.
func mediaTypeOf(names ...string) string {
	for _, name := range names {
		if slices.Contains(sourceExtensions, strings.ToLower(filepath.Ext(name))) {
			return "text/plain"
		}
		if known := listedMediaType(name); known != unknownMediaType {
			return known
		}
	}
	return unknownMediaType
}

const unknownMediaType = "application/octet-stream"

// listedMediaType is mediaTypeOf without sourceExtensions, which is what earlier releases recorded.
func listedMediaType(names ...string) string {
	for _, name := range names {
		extension := strings.ToLower(filepath.Ext(name))
		if known := cmp.Or(mediaTypes[extension], mime.TypeByExtension(extension)); known != "" {
			return known
		}
	}
	return unknownMediaType
}
