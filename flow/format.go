package flow

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/template"

	"github.com/sluiceflow/sluice/internal/text"
)

// The templates of the printed report.
const (
	DefaultLine      = "-> {{.StageType}}: {{.StageID}} |> {{.Status}}"
	DefaultErrorLine = DefaultLine + " with [{{.ErrorType}}]: {{.ShortErrorMessage}}"
)

const shortMessageLength = 200

// Format prints a report, one line a stage. Its zero value gives the default form.
type Format struct {
	// Line and ErrorLine are text/template sources over a [Line].
	Line, ErrorLine string
	// Indent is repeated for each level of depth. The default is two spaces.
	Indent string
	// StageID rewrites a stage's id.
	StageID func(id string) string
}

// Line is what a report's templates can use. Control characters in its texts are escaped.
type Line struct {
	FlowID, StageType, StageID                 string
	Status                                     Status
	ErrorType, ErrorMessage, ShortErrorMessage string
}

// Write prints the report to w.
func (f Format) Write(w io.Writer, report *Report) error {
	plain, err := template.New("line").Parse(cmp.Or(f.Line, DefaultLine) + "\n")
	if err != nil {
		return fmt.Errorf("print report: %w", err)
	}
	failed, err := template.New("error line").Parse(cmp.Or(f.ErrorLine, DefaultErrorLine) + "\n")
	if err != nil {
		return fmt.Errorf("print report: %w", err)
	}
	var out strings.Builder
	for depth, stage := range report.All() {
		form := plain
		if stage.Error != "" {
			form = failed
		}
		out.WriteString(strings.Repeat(cmp.Or(f.Indent, "  "), depth))
		if err := form.Execute(&out, f.line(report, stage)); err != nil {
			return fmt.Errorf("print report: %w", err)
		}
	}
	_, err = io.WriteString(w, out.String())
	return err
}

func (f Format) line(report *Report, stage *StageReport) Line {
	id := stage.ID
	if f.StageID != nil {
		id = f.StageID(id)
	}
	firstLine, _, _ := strings.Cut(stage.Error, "\n")
	return Line{
		FlowID:            text.Line(report.ID),
		StageType:         text.Line(kindTitle(stage.Type)),
		StageID:           text.Line(id),
		Status:            stage.Status,
		ErrorType:         text.Line(stage.ErrorType),
		ErrorMessage:      text.Block(stage.Error),
		ShortErrorMessage: text.Line(text.Cut(firstLine, shortMessageLength)),
	}
}

func kindTitle(kind string) string {
	var title strings.Builder
	for word := range strings.FieldsFuncSeq(kind, func(r rune) bool { return r == '_' }) {
		title.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return title.String()
}

// String prints the report in the default form.
func (r *Report) String() string {
	var out strings.Builder
	if err := (Format{}).Write(&out, r); err != nil {
		return err.Error()
	}
	return out.String()
}
