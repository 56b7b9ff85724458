package material

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
)

func TestOnlyInertTypesAreShownInPlace(t *testing.T) {
	const opaque = "application/octet-stream"
	for _, c := range []struct{ target, mediaType, key, wantType, wantDisposition, wantName string }{
		{"/", "IMAGE/PNG", "a.png", "image/png", "inline", "a.png"},
		{"/?download", "image/png", "../../.profile", "image/png", "attachment", "profile"},
		{"/", "application/pdf", "résumé 1.pdf", "application/pdf", "inline", "résumé 1.pdf"},
		{"/", "text/plain", "a\u202etxt.exe", "text/plain; charset=utf-8", "inline", "a_txt.exe"},
		{"/", `text/plain; x=", text/html"`, "/", "text/plain; charset=utf-8", "inline", "material"},
		{"/", "text/html", `"; x="<b>`, opaque, "attachment", "_; x=__b_"},
		{"/", "image/svg+xml", `c:\a.svg`, opaque, "attachment", "a.svg"},
		{"/", "text/javascript", "a.js", opaque, "attachment", "a.js"},
	} {
		w := httptest.NewRecorder()
		Serve(w, httptest.NewRequest(http.MethodGet, c.target, nil), &v1.Material{Key: c.key, MediaType: c.mediaType}, strings.NewReader("<script>"))
		header := w.Header()
		disposition, parameters, _ := mime.ParseMediaType(header.Get("Content-Disposition"))
		if header.Get("Content-Type") != c.wantType || disposition != c.wantDisposition || parameters["filename"] != c.wantName ||
			header.Get("X-Content-Type-Options") != "nosniff" || header.Get("Cache-Control") != "private, no-store" ||
			strings.Contains(header.Get("Content-Security-Policy"), "sandbox") == (c.wantType == pdf) {
			t.Errorf("%+v got %v", c, header)
		}
	}
}

type failing struct{ io.Seeker }

func (failing) Read([]byte) (int, error) { return 0, errors.New("damaged") }

func TestAFailedReadAbortsTheResponse(t *testing.T) {
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) {
			t.Errorf("ended with %v", err)
		}
	}()
	Serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil), new(v1.Material), failing{strings.NewReader("abc")})
}
