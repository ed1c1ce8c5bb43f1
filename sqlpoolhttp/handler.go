// Package sqlpoolhttp serves a page that says why a pool's callers are waiting.
//
//	mux.Handle("/debug/sqlpool", sqlpoolhttp.Handler(pool))
//
// The package mounts nothing by itself. The page asks for no password and shows SQL text and file names, so serve it
// only where you would serve net/http/pprof. It is made for people, and its layout may change.
package sqlpoolhttp

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"

	"github.com/sqlpool/sqlpool"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
)

// Handler returns the status page of pool. It answers GET and HEAD at any path, changes nothing and borrows no
// connection. A GET takes one second, during which it watches the pool to tell the present from the past.
func Handler(pool *sqlpool.Pool) http.Handler {
	digest := sha256.Sum256([]byte(style))
	return &handler{
		pool: pool,
		page: template.Must(template.New("page").Funcs(template.FuncMap{
			"style":   func() template.CSS { return template.CSS(style) },
			"brief":   brief,
			"grouped": grouped,
		}).Parse(markup)),
		policy: "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) +
			"'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
	}
}

type handler struct {
	pool   *sqlpool.Pool
	page   *template.Template
	policy string
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", h.policy)
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	switch r.Method {
	case http.MethodHead:
	case http.MethodGet:
		h.show(w, r)
	default:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
	}
}

func (h *handler) show(w http.ResponseWriter, r *http.Request) {
	seen, err := watch(r.Context(), h.pool)
	if err != nil {
		http.Error(w, "the request ended during the second that this page takes", http.StatusServiceUnavailable)
		return
	}
	var body bytes.Buffer
	if err := h.page.Execute(&body, newView(seen)); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = body.WriteTo(w) // fails only if the reader has gone
}
