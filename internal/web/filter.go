package web

import (
	"net/http"
	"net/url"
	"strings"
)

// A filter is the parameters that narrow a list, and that its links and forms keep.
type filter map[string]string

func filterOf(r *http.Request, names ...string) filter {
	f := filter{}
	for _, name := range names {
		if value := strings.TrimSpace(r.FormValue(name)); value != "" {
			f[name] = value
		}
	}
	return f
}

// URL returns path with the filter, changed by pairs of a name and a value. An empty value removes the name.
func (f filter) URL(path string, pairs ...string) string {
	values := url.Values{}
	for name, value := range f {
		values.Set(name, value)
	}
	for ; len(pairs) > 1; pairs = pairs[2:] {
		if values.Del(pairs[0]); pairs[1] != "" {
			values.Set(pairs[0], pairs[1])
		}
	}
	return (&url.URL{Path: path, RawQuery: values.Encode()}).String()
}
