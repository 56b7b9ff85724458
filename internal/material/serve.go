package material

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	v1 "github.com/assize/assize/gen/assize/v1"
)

const (
	pdf       = "application/pdf"
	plainText = "text/plain"
	policy    = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)

// inert are the media types that a browser shows without running anything in the engine's origin.
var inert = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp", pdf, plainText}

// Serve writes a material, or the range of it that is asked for. Raster images,
// PDF and plain text are shown in place unless the query has "download", and all
// else is an attachment. If content fails midway, the response is aborted.
func Serve(w http.ResponseWriter, r *http.Request, m *v1.Material, content io.ReadSeeker) {
	mediaType, parameters, _ := mime.ParseMediaType(m.MediaType)
	// Under its own type, even an attachment could be loaded as a script or a style sheet.
	contentType, disposition := "application/octet-stream", "attachment"
	if slices.Contains(inert, mediaType) {
		if contentType = mediaType; !r.URL.Query().Has("download") {
			disposition = "inline"
		}
	}
	if mediaType == plainText {
		contentType = mime.FormatMediaType(plainText, map[string]string{"charset": cmp.Or(parameters["charset"], "utf-8")})
	}
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": FileName(m.Key)}))
	header.Set("Content-Security-Policy", policy+"; sandbox allow-downloads")
	if mediaType == pdf { // a browser's PDF viewer does not load in a sandbox
		header.Set("Content-Security-Policy", policy+"; object-src 'self'")
	}
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "SAMEORIGIN")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "private, no-store")
	header.Set("ETag", `"`+m.Sha256+`"`)
	// A request for several ranges gets the whole file, because each small range could cost a read of the store.
	if strings.Contains(r.Header.Get("Range"), ",") {
		r = r.Clone(r.Context())
		r.Header.Del("Range")
	}
	watched := &watchedReader{ReadSeeker: content}
	http.ServeContent(w, r, "", time.Time{}, watched)
	if watched.failed {
		panic(http.ErrAbortHandler)
	}
}

// watchedReader records a read error, which http.ServeContent ignores.
type watchedReader struct {
	io.ReadSeeker
	failed bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.ReadSeeker.Read(p)
	r.failed = r.failed || (err != nil && !errors.Is(err, io.EOF))
	return n, err
}

// FileName makes a key safe to save under: no directory, no leading dot, and no
// character that hides or reorders others.
func FileName(key string) string {
	name := strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) || strings.ContainsRune(`"*:<>?|`, r) {
			return '_'
		}
		return r
	}, key[strings.LastIndexAny(key, `/\`)+1:])
	return cmp.Or(strings.Trim(name, ". "), "material")
}
