package web

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"

	"google.golang.org/protobuf/encoding/protojson"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// attachment sends its headers with its first byte, so that a refusal before then can still be a page.
type attachment struct {
	ctx             context.Context
	to              http.ResponseWriter
	name, mediaType string
	started         bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if err := a.ctx.Err(); err != nil {
		return 0, err
	}
	if !a.started {
		a.started = true
		a.to.Header().Set("Content-Type", a.mediaType)
		a.to.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
	}
	return a.to.Write(p)
}

// download streams a file. A failure part of the way breaks the connection, so
// that half a file does not pass for a whole one.
func (s *site) download(w http.ResponseWriter, r *http.Request, name, mediaType string, write func(io.Writer) error) error {
	file := &attachment{ctx: r.Context(), to: w, name: name, mediaType: mediaType}
	err := write(file)
	if err == nil {
		_, err = file.Write(nil) // an empty file needs its headers too
	}
	if err != nil && file.started {
		if r.Context().Err() == nil {
			s.logger.Error("a download was cut short", "route", r.Pattern, "cause", err)
		}
		panic(http.ErrAbortHandler)
	}
	return err
}

func (s *site) receipt(w http.ResponseWriter, r *http.Request) error {
	got, err := s.assignment(r)
	if err != nil {
		return err
	}
	if got.Receipt == nil {
		return refusal.NotFound.New("there is no receipt, because this review has not been submitted")
	}
	return s.download(w, r, "receipt-"+got.Assignment.Id+".json", "application/json", func(file io.Writer) error {
		text, err := protojson.MarshalOptions{UseProtoNames: true, Multiline: true}.Marshal(got.Receipt)
		if err == nil {
			_, err = fmt.Fprintf(file, "%s\n", text)
		}
		return err
	})
}

func (s *site) record(w http.ResponseWriter, r *http.Request) error {
	export, err := s.read.Export(r.Context(), &v1.ExportRecordRequest{ProcessId: r.PathValue("process"), WithMaterials: r.Form.Has("materials")}, true)
	if err != nil {
		return err
	}
	return s.download(w, r, export.Record.ProcessId+".json", "application/json", export.Write)
}

func (s *site) exportTable(w http.ResponseWriter, r *http.Request) error {
	selected, err := s.processFilter(r.Context(), filterOf(r, processParameters...))
	if err != nil {
		return err
	}
	request := &v1.ExportTableRequest{Table: cmp.Or(r.FormValue("table"), "results"), Format: cmp.Or(r.FormValue("format"), "csv"), Filter: selected}
	mediaType := map[string]string{
		"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
	}[request.Format]
	return s.download(w, r, request.Table+"."+request.Format, mediaType, func(file io.Writer) error {
		_, err := s.reports.WriteTable(r.Context(), request, file)
		return err
	})
}
